package verify

import (
	"crypto/sha256"
	"encoding/binary"
	"iter"
)

const (
	digestBytesPerKey = 8
	maxDigestBytes    = 96 << 10
	digestProbes      = 5
)

// digest is a Bloom filter. It never forgets a key. It takes a stranger for one of its own about twice in a million
// up to 12,000 keys, and twice in a hundred at 100,000.
type digest []byte

// digestKey stands for a text, in a fraction of its memory.
type digestKey [2]uint64

func keyOf(text string) digestKey {
	sum := sha256.Sum256([]byte(text))
	return digestKey{binary.BigEndian.Uint64(sum[:8]), binary.BigEndian.Uint64(sum[8:16])}
}

func newDigest(keys []digestKey) digest {
	if len(keys) == 0 {
		return nil
	}
	d := make(digest, min(maxDigestBytes, max(1<<10, digestBytesPerKey*len(keys))))
	for _, key := range keys {
		for bit := range d.bits(key) {
			d[bit/8] |= 1 << (bit % 8)
		}
	}
	return d
}

func (d digest) has(text string) bool {
	if len(d) == 0 {
		return false
	}
	for bit := range d.bits(keyOf(text)) {
		if d[bit/8]&(1<<(bit%8)) == 0 {
			return false
		}
	}
	return true
}

func (d digest) bits(key digestKey) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for i := range uint64(digestProbes) {
			if !yield((key[0] + i*(key[1]|1)) % uint64(8*len(d))) {
				return
			}
		}
	}
}
