package spec

// #Version has the bounds that GOCCL_VERSION_CODE needs.
#Version: {
	major!: int & >=0
	minor!: int & >=0 & <100
	patch!: int & >=0 & <100
}

// versions has the one that the library and its bindings report.
versions: [string]: #Version
versions: {
	goccl: {major: 0, minor: 1, patch: 0}
}
