package stage

import (
	"encoding/json"
	"strings"
)

// These keep a record within the 1 MiB of its Secret. Evidence has its room on each rung.
const (
	findingsRoom = 384 << 10
	evidenceRoom = 32 << 10
	logsRoom     = 192 << 10
	longestText  = 8 << 10
)

// fitting returns the first item, and those after it for as long as their JSON fits in the room.
func fitting[T any](items []T, room int) []T {
	for i, item := range items {
		// What a record holds always encodes.
		encoded, _ := json.Marshal(item)
		if room -= len(encoded) + 1; room < 0 && i > 0 {
			return items[:i]
		}
	}
	return items
}

func clipped(text string) string {
	if len(text) <= longestText {
		return text
	}
	return strings.ToValidUTF8(text[:longestText], "") + "…"
}
