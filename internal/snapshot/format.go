package snapshot

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
)

// Format is the version of the layout that Take writes: zstd over lines of the form {"<section>":<JSON>}.
// Every format starts with a header line that gives its version.
const Format = 1

// window reaches back past the largest object. Writing and reading each hold a multiple of it in memory.
const window = 2 << 20

type section string

// The header is first and the end is last. Every CRD precedes every resource.
const (
	sectionHeader    section = "header"
	sectionRelease   section = "release"
	sectionCRD       section = "crd"
	sectionResource  section = "resource"
	sectionDependant section = "dependant"
	sectionEnd       section = "end"
)

type header struct {
	Format  int       `json:"format"`
	Name    string    `json:"name"`
	TakenAt time.Time `json:"takenAt"`
	CRDs    []string  `json:"crds"`
}

// visitor may keep the body.
type visitor func(section, json.RawMessage) error

func skipEntry(section, json.RawMessage) error { return nil }

func (c *Counts) add(s section) {
	switch s {
	case sectionRelease:
		c.ReleaseObjects++
	case sectionCRD:
		c.CRDs++
	case sectionResource:
		c.Resources++
	case sectionDependant:
		c.Dependants++
	}
}

func checkFormat(format int) error {
	if format > Format {
		return fmt.Errorf("the backup has format %d, and this Belay reads up to format %d: use a newer Belay", format, Format)
	}
	return nil
}

// encoder writes entries. It is safe for concurrent use.
type encoder struct {
	mu     sync.Mutex
	out    io.Writer
	line   []byte
	counts Counts
}

// encode writes a whole backup, whose entries come from fill.
func encode(to io.Writer, h header, fill func(*encoder) error) error {
	compressed, err := zstd.NewWriter(to, zstd.WithEncoderConcurrency(2), zstd.WithWindowSize(window), zstd.WithAllLitEntropyCompression(true))
	if err != nil {
		return err
	}
	// After a failure this only waits for the block in flight, so nothing is written once encode has returned.
	defer compressed.Reset(io.Discard)
	e := &encoder{out: compressed}
	if err := marshalEntry(e, sectionHeader, h); err != nil {
		return err
	}
	if err := fill(e); err != nil {
		return err
	}
	if err := marshalEntry(e, sectionEnd, e.counts); err != nil {
		return err
	}
	return compressed.Close()
}

// copyEntry takes JSON without line breaks, as the API server sends it.
func (e *encoder) copyEntry(s section, body json.RawMessage) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.counts.add(s)
	e.line = fmt.Appendf(e.line[:0], "{%q:%s}\n", s, body)
	_, err := e.out.Write(e.line)
	return err
}

func marshalEntry[T any](e *encoder, s section, value T) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return e.copyEntry(s, body)
}

// scan reads a stored backup to its end, and describes it from its content alone.
func scan(ctx context.Context, store Store, name string, visit visitor) (h header, receipt Receipt, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("the backup in %s: %w", store.location(name), err)
		}
	}()
	stored, err := store.get(ctx, name)
	if err != nil {
		return h, receipt, err
	}
	defer func() { _ = stored.Close() }()
	sum := newChecksum()
	plain, err := store.decrypt(ctx, io.TeeReader(stored, sum))
	if err != nil {
		return h, receipt, err
	}
	h, counts, err := decode(plain, visit)
	return h, Receipt{
		Name: name, Location: store.location(name), Format: h.Format, TakenAt: h.TakenAt,
		SHA256: sum.String(), Bytes: sum.bytes, Encrypted: store.keys != nil, Counts: counts,
	}, err
}

func decode(from io.Reader, visit visitor) (h header, counts Counts, err error) {
	plain, err := zstd.NewReader(from, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return h, counts, err
	}
	defer plain.Close()
	lines := bufio.NewReaderSize(plain, 64<<10)
	s, body, err := nextEntry(lines)
	if err != nil {
		return h, counts, err
	}
	if s != sectionHeader || json.Unmarshal(body, &h) != nil || h.Format < 1 {
		return h, counts, errors.New("it does not start with a backup's header")
	}
	if err := checkFormat(h.Format); err != nil {
		return h, counts, err
	}
	for {
		if s, body, err = nextEntry(lines); err != nil {
			return h, counts, err
		}
		if s == sectionEnd {
			return h, counts, checkEnd(body, counts, lines)
		}
		counts.add(s)
		if err := visit(s, body); err != nil {
			return h, counts, err
		}
	}
}

func nextEntry(lines *bufio.Reader) (section, json.RawMessage, error) {
	line, err := lines.ReadBytes('\n')
	if err != nil {
		return "", nil, fmt.Errorf("it cannot be read to its end: %w", err)
	}
	line, opened := bytes.CutPrefix(line, []byte(`{"`))
	line, closed := bytes.CutSuffix(line, []byte("}\n"))
	name, body, split := bytes.Cut(line, []byte(`":`))
	if !opened || !closed || !split {
		return "", nil, errors.New("it is damaged: a line is not an entry")
	}
	return section(name), body, nil
}

// checkEnd reads past the last line, which is what makes zstd and age check their own sums.
func checkEnd(body json.RawMessage, counted Counts, rest io.Reader) error {
	extra, err := io.Copy(io.Discard, rest)
	if err != nil {
		return fmt.Errorf("it cannot be read to its end: %w", err)
	}
	var stated Counts
	if extra > 0 || json.Unmarshal(body, &stated) != nil || stated != counted {
		return errors.New("it is damaged: its last line does not match its entries")
	}
	return nil
}

type checksum struct {
	hash  hash.Hash
	bytes int64
}

func newChecksum() *checksum { return &checksum{hash: sha256.New()} }

func (c *checksum) Write(p []byte) (int, error) {
	c.bytes += int64(len(p))
	return c.hash.Write(p)
}

func (c *checksum) String() string { return hex.EncodeToString(c.hash.Sum(nil)) }
