package spec

// #DType is an element type. Numbers are NCCL's where NCCL has the type.
#DType: {
	#Member
	// element is the Go type of a slice element. A capitalised one is generated
	// as a bit pattern and accumulates in float32.
	element!: string
	// cAliases follow "goccl" in C, where NCCL has a second name for the type.
	cAliases: [...=~"^[A-Z][a-z]*$"]
	// size is in bytes.
	size!: 1 | 2 | 4 | 8 | 16
	kind!: #Kind
	// part is given for complex types only. It names the type of the real part, and of the imaginary part that follows it.
	part?: string
	// format is given for floats only.
	format?: {
		exponentBits!: int & >0
		mantissaBits!: size*8 - 1 - exponentBits
		// Without infinities, only the largest magnitude is NaN and overflow gives it.
		infinities: bool | *true
	}
}

#Kind: "signed" | "unsigned" | "float" | "complex" | "bool"

dtypes: [string]: #DType
dtypes: {
	"int8": {number: 0, goName: "I8", element: "int8", size: 1, kind: "signed", cAliases: ["Char"], description: "signed 8-bit integer"}
	"uint8": {number: 1, goName: "U8", element: "uint8", size: 1, kind: "unsigned", description: "unsigned 8-bit integer"}
	"int32": {number: 2, goName: "I32", element: "int32", size: 4, kind: "signed", cAliases: ["Int"], description: "signed 32-bit integer"}
	"uint32": {number: 3, goName: "U32", element: "uint32", size: 4, kind: "unsigned", description: "unsigned 32-bit integer"}
	"int64": {number: 4, goName: "I64", element: "int64", size: 8, kind: "signed", description: "signed 64-bit integer"}
	"uint64": {number: 5, goName: "U64", element: "uint64", size: 8, kind: "unsigned", description: "unsigned 64-bit integer"}
	"float16": {
		number: 6, goName: "F16", element: "Float16", size: 2, kind: "float"
		aliases: ["half"], cAliases: ["Half"]
		format: {exponentBits: 5, mantissaBits: 10}
		description: "IEEE 754 half-precision float"
	}
	"float32": {
		number: 7, goName: "F32", element: "float32", size: 4, kind: "float"
		aliases: ["float"], cAliases: ["Float"]
		format: {exponentBits: 8, mantissaBits: 23}
		description: "IEEE 754 single-precision float"
	}
	"float64": {
		number: 8, goName: "F64", element: "float64", size: 8, kind: "float"
		aliases: ["double"], cAliases: ["Double"]
		format: {exponentBits: 11, mantissaBits: 52}
		description: "IEEE 754 double-precision float"
	}
	"bfloat16": {
		number: 9, goName: "BF16", element: "BFloat16", size: 2, kind: "float"
		format: {exponentBits: 8, mantissaBits: 7}
		description: "16-bit float with the range of float32"
	}
	"float8e4m3": {
		number: 10, goName: "F8E4M3", element: "Float8E4M3", size: 1, kind: "float"
		aliases: ["f8e4m3"]
		format: {exponentBits: 4, mantissaBits: 3, infinities: false}
		description: "8-bit float up to 448, without infinities"
	}
	"float8e5m2": {
		number: 11, goName: "F8E5M2", element: "Float8E5M2", size: 1, kind: "float"
		aliases: ["f8e5m2"]
		format: {exponentBits: 5, mantissaBits: 2}
		description: "8-bit float up to 57344, with infinities"
	}
	"int16": {number: 12, goName: "I16", element: "int16", size: 2, kind: "signed", description: "signed 16-bit integer"}
	"uint16": {number: 13, goName: "U16", element: "uint16", size: 2, kind: "unsigned", description: "unsigned 16-bit integer"}
	"bool": {number: 14, goName: "Bool", element: "bool", size: 1, kind: "bool", description: "truth value; any byte but 0 is true, and a reduction gives 0 or 1"}
	"complex64": {number: 15, goName: "C64", element: "complex64", size: 8, kind: "complex", part: "float32", description: "complex number of two float32"}
	"complex128": {number: 16, goName: "C128", element: "complex128", size: 16, kind: "complex", part: "float64", description: "complex number of two float64"}
}

// #Op is a reduction. Numbers are NCCL's where NCCL has the op.
#Op: {
	#Member
	// kinds are those of the types that the op is defined on.
	kinds!: [...#Kind]
}

_arithmetic: ["signed", "unsigned", "float", "complex"]
_ordered: ["signed", "unsigned", "float", "bool"]
_bitwise: ["signed", "unsigned", "bool"]

ops: [string]: #Op
ops: {
	sum: {number: 0, goName: "Sum", kinds: _arithmetic, description: "sum; integers wrap"}
	prod: {number: 1, goName: "Prod", kinds: _arithmetic, description: "product; integers wrap"}
	max: {number: 2, goName: "Max", kinds: _ordered, description: "maximum; NaN wins, and +0 is above -0"}
	min: {number: 3, goName: "Min", kinds: _ordered, description: "minimum; NaN wins, and -0 is below +0"}
	avg: {number: 4, goName: "Avg", kinds: _arithmetic, description: "sum divided by the number of live ranks; for integers the exact mean, rounded toward zero"}
	bitand: {number: 5, goName: "BitAnd", kinds: _bitwise, description: "bitwise and of integers; logical and of bools"}
	bitor: {number: 6, goName: "BitOr", kinds: _bitwise, description: "bitwise or of integers; logical or of bools"}
	bitxor: {number: 7, goName: "BitXor", kinds: _bitwise, description: "bitwise exclusive or of integers; logical exclusive or of bools"}
}
