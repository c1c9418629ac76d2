"""Names the fields of a signal that rules and indexes refer to. Writing those needs no client."""

FORMAT_VERSION = 2
FORMAT, ACCESS, CHECKED = "signal_format", "relayAccess", "relayChecked"
