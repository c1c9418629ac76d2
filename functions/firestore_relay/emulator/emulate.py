"""Runs a project's codebases on the emulators."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from firestore_relay.adapters.emulator_control import HUB_VARIABLE
from firestore_relay.core.errors import RelayError
from firestore_relay.emulator import loopback, servers
from firestore_relay.emulator.emulation import rules
from firestore_relay.emulator.emulation.control import SETTLE_SECONDS, Control, control_variables
from firestore_relay.emulator.emulation.other_emulators import (
    OTHER_PORTS,
    install_other_emulators,
    listed_emulators,
)
from firestore_relay.emulator.emulation.probe import SCRIPT, Probe
from firestore_relay.emulator.emulation.stage import (
    StagedProject,
    codebase_name,
    is_stageable,
    loaded_functions,
)
from firestore_relay.emulator.emulation.tables import LocalBigQuery
from firestore_relay.emulator.exposure.trial import find_exposures
from firestore_relay.emulator.ports import HOST, require_free, reserve_ports
from firestore_relay.emulator.processes import OFFLINE, Process
from firestore_relay.project.scaffold import DEMO_PROJECT
from firestore_relay.settings.codebase import Codebase
from firestore_relay.settings.deployment import deployed_functions
from firestore_relay.settings.model import Settings

# The variable that points clients at each emulator, and what comes before the host in its value.
_CLIENT_VARIABLES = (
    ("firestore", "FIRESTORE_EMULATOR_HOST", ""),
    ("auth", "FIREBASE_AUTH_EMULATOR_HOST", ""),
    ("functions", "FUNCTIONS_EMULATOR_HOST", ""),
    ("tasks", "CLOUD_TASKS_EMULATOR_HOST", ""),
    ("eventarc", "CLOUD_EVENTARC_EMULATOR_HOST", "http://"),
    ("hub", HUB_VARIABLE, ""),
    ("storage", "FIREBASE_STORAGE_EMULATOR_HOST", ""),
    ("storage", "STORAGE_EMULATOR_HOST", "http://"),
    ("database", "FIREBASE_DATABASE_EMULATOR_HOST", ""),
    ("pubsub", "PUBSUB_EMULATOR_HOST", ""),
)


class Emulation:
    """Steers the running emulators of one project."""

    def __init__(self, stage: StagedProject, control: Control, suite: Process, probe: Probe) -> None:
        self.hosts = control.hosts  # The variables that point clients at the emulators.
        self.bigquery = control.proxy
        self.suite = suite
        self.warnings: list[str] = []  # These say what did not start, and what the rules leave open.
        self.pages: dict[str, str] = {}  # The addresses of Hosting and of the Emulator UI, if they run.
        self._stage, self._control, self._probe = stage, control, probe
        self._seen = self._versions()

    @property
    def settings(self) -> Settings:
        """Returns the settings with which the functions run now."""
        return self._control.settings

    @property
    def environment(self) -> dict[str, str]:
        """Returns the variables that a command needs in order to see the same project as the functions."""
        return self._control.environment

    def settle(self, timeout: float = SETTLE_SECONDS) -> None:
        """Returns when no event or task is pending."""
        self._control.settle(timeout)

    def hurry_retries(self) -> None:
        """Skips the waits between a task's attempts."""
        self._probe.hurry_retries()

    def run_upkeep(self) -> None:
        """Runs the scheduled function once."""
        self._control.run_upkeep()

    def follow_edits(self, note: Callable[[str], None], warn: Callable[[str], None]) -> None:
        """Applies what was saved in the params and rules since the last call. A bad edit changes nothing."""
        (old_params, old_rules), self._seen = self._seen, self._versions()
        if self._seen == (old_params, old_rules):
            return
        try:
            if self._seen[0] != old_params:
                self._control.configure(self._stage.write_params(_for_functions(self.hosts)))
                self._probe.reload()
                for warning in (*self.settings.warnings, *self.check_functions()):
                    warn(warning)
                note("The functions now run with the edited params.")
            # An edit of the params counts too, since they decide what the rules must protect.
            for warning in self.load_rules():
                warn(warning)
            if self._seen[1] != old_rules:
                note("The edited rules are in force.")
        except RelayError as error:
            warn(f"The edit is not in force. {error.in_full}")

    def load_rules(self) -> list[str]:
        """Puts the user's rules into force, and returns a warning for each thing that they leave open."""
        host, files = self.hosts["FIRESTORE_EMULATOR_HOST"], _rules_files(self._stage)
        rules.load_rules(host, self.settings.project, files)
        ours = files.get(self.settings.database)
        exposures = find_exposures(host, self.settings, ours) if ours else ()
        return [f"{exposure.text} {exposure.fix}" for exposure in exposures]

    def check_functions(self) -> list[str]:
        """Returns a warning for each codebase or function that is not running. Raises if none of ours is."""
        loaded, wanted = (
            loaded_functions(self.hosts["FUNCTIONS_EMULATOR_HOST"]),
            deployed_functions(self.settings),
        )
        ours = loaded[codebase_name(self._stage.codebase)]
        if not ours:
            all_off = "COLLECTION_PATH and the collections of the claims are all empty."
            cause = self.suite.output()[-3000:] if wanted else all_off
            raise RelayError(f"The functions failed to load.\n{cause}")
        warnings = [_not_running(other) for other in self._stage.others if not loaded[codebase_name(other)]]
        if absent := [function.name for function in wanted if function.name not in ours]:
            warnings.append(f"main.py does not declare {', '.join(absent)}. See `firestore-relay upgrade`.")
        return warnings

    def _versions(self) -> tuple[dict[Path, bytes], dict[Path, bytes]]:
        return _contents(self._stage.param_files()), _contents(rules.rules_paths(self._stage.codebase))


@contextmanager
def emulate(
    codebase: Codebase,
    project: str | None = None,
    *,
    ports: Mapping[str, int] | None = None,
    neighbours: bool = True,
    clock: bool = True,
    ui: bool = False,
) -> Iterator[Emulation]:
    """Starts the emulators on `ports`, or else on those in firebase.json.

    `neighbours` runs the project's other codebases too, `clock` runs upkeep on its schedule, and `ui` starts
    the Emulator UI if firebase.json lists it.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="firestore-relay-")))
        stage = StagedProject(folder, codebase, project, neighbours=neighbours)
        _rules_files(stage)  # A missing file is reported before anything starts.
        ports = {**any_ports(codebase), **(ports or _configured_ports(codebase))}
        hosts = client_variables(stage.project, ports)
        probe, bigquery = Probe(), LocalBigQuery(stack, folder, stage.project)
        control = Control(hosts, stage.write_params(_for_functions(hosts)), probe, bigquery)
        stack.enter_context(loopback.serve(control, ports["bigquery"]))
        if control.settings.exports:
            bigquery.start()

        others = install_other_emulators(codebase, with_ui=ui)
        config = {"functions": stage.link_codebases(), **others.config}
        if others.config:
            stage.link_project()
        started = {name: ports[name] for name in (*servers.SUITE_PORTS, *others.names)}
        suite = stack.enter_context(
            servers.emulator_suite(folder, stage.project, started, config, probe.environment, SCRIPT)
        )
        control.log = suite.log

        emulation = Emulation(stage, control, suite, probe)
        emulation.warnings += [*others.warnings, *emulation.check_functions(), *emulation.load_rules()]
        emulation.pages |= {
            name: f"http://{HOST}:{ports[name]}" for name in ("hosting", "ui") if name in started
        }
        if control.settings.exports:
            bigquery.wait_until_ready()
        with control.opened(clock=clock):
            yield emulation


def any_ports(codebase: Codebase | None = None) -> dict[str, int]:
    """Returns a free port for each of our emulators, and for each other one that the codebase lists."""
    return reserve_ports(
        [*servers.SUITE_PORTS, "bigquery", *(listed_emulators(codebase) if codebase else ())]
    )


def client_variables(project: str, ports: Mapping[str, int]) -> dict[str, str]:
    """Returns the environment variables that point clients at the emulators."""
    return control_variables(project, ports["bigquery"]) | {
        variable: f"{scheme}{HOST}:{ports[name]}"
        for name, variable, scheme in _CLIENT_VARIABLES
        if name in ports
    }


def _configured_ports(codebase: Codebase) -> dict[str, int]:
    configured = codebase.config.get("emulators", {})
    defaults = servers.SUITE_PORTS | {name: OTHER_PORTS[name] for name in listed_emulators(codebase)}
    ports = {name: int(configured.get(name, {}).get("port", port)) for name, port in defaults.items()}
    ports["bigquery"] = codebase.bigquery_port
    require_free(ports)
    return ports


def _for_functions(hosts: Mapping[str, str]) -> dict[str, str]:
    return {**OFFLINE, "BIGQUERY_EMULATOR_HOST": hosts["BIGQUERY_EMULATOR_HOST"]}


def _rules_files(stage: StagedProject) -> dict[str, rules.RulesFile]:
    return rules.rules_files(stage.codebase, stage.real_project or DEMO_PROJECT)


def _contents(files: Sequence[Path]) -> dict[Path, bytes]:
    contents = {}
    for file in files:
        with suppress(OSError):  # The file is absent, or an editor is replacing it.
            contents[file] = file.read_bytes()
    return contents


def _not_running(other: Codebase) -> str:
    cause = (
        f"It has no function, or failed to load. Install its dependencies and build it in {other.source}."
        if is_stageable(other)
        else "It is a kit, or has no folder here."
    )
    return f"The codebase {codebase_name(other)} is not running. {cause}"
