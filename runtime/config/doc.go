// Package config reads the values of the parameters that package param lists.
//
// A value comes from the strongest source that gives one: an option, an env
// plugin, the environment, the file that GOCCL_CONF_FILE names, ~/.goccl.conf,
// /etc/goccl.conf, the default. Within one source the key comes before its
// aliases, which count only for the libraries that GOCCL_ALIASES lists. An empty
// value counts as not given.
//
// There are three ways to read. [Load] takes a fresh, checked snapshot of all
// parameters, as each communicator does. [Bind] gives a typed handle on one
// parameter of the process. [Lookup], [Settings] and [Dump] give text.
//
// Every error wraps an errcode.Code. Warnings go to the default [log/slog]
// logger, once each. All functions and methods are safe for concurrent use.
// A slice or map in a returned value is shared, and must not be changed.
package config
