package main

import "math/rand/v2"

// The model is a stack of residual blocks: x += down · relu(up · x).
const (
	blocks  = 6
	width   = 16
	hidden  = 64
	samples = 8
)

// A unit is one hidden unit of a block: a row of up and a column of down.
type unit struct{ up, down []float32 }

// A shard is some of a block's units. The results of its shards sum to the block's.
type shard []unit

// newShard stands in for loading a checkpoint: the weights depend only on the block and the unit.
func newShard(block, part, parts int) (s shard) {
	for u := part; u < hidden; u += parts {
		random := rand.New(rand.NewPCG(uint64(1+block), uint64(u)))
		s = append(s, unit{vector(random, 0.25), vector(random, 0.1)})
	}
	return s
}

func (s shard) apply(x []float32) []float32 {
	y := make([]float32, width)
	for _, u := range s {
		var h float32
		for i := range x {
			h += u.up[i] * x[i]
		}
		for i := range y {
			y[i] += u.down[i] * max(h, 0)
		}
	}
	return y
}

func input(sample int) []float32 { return vector(rand.New(rand.NewPCG(0, uint64(sample))), 1) }

func vector(random *rand.Rand, scale float64) []float32 {
	v := make([]float32, width)
	for i := range v {
		v[i] = float32(scale * random.NormFloat64())
	}
	return v
}
