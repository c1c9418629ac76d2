from tests.acceptance.claims.conftest import accounts, app_rules, change, proxy  # noqa: F401
