// Package spec declares every fact that goccl's code, tests and reference
// pages share. Edit it, then run `make generate`.
package spec

// #Member is one named constant of an enumeration. Its field label is the name
// that users read and write.
#Member: {
	// number is stable: it travels between ranks and through the C interface.
	number!: uint8
	// goName is the constant's name in Go.
	goName!: =~"^[A-Z][A-Za-z0-9]*$"
	// aliases are other spellings accepted on input.
	aliases: [...string]
	description!: string & !=""
}
