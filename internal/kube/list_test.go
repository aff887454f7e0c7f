package kube

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"
)

func TestTheNextPageIsSizedByTheLast(t *testing.T) {
	items := make([]gjson.Result, 20)
	assert.Equal(t, maxPageSize, page{items: items, bytes: 20 * 1500, took: time.Millisecond}.nextLimit())
	assert.Equal(t, 8, page{items: items, bytes: 20 * 500_000, took: time.Millisecond}.nextLimit())
	assert.Equal(t, 200, page{items: items, bytes: 20 * 300, took: 200 * time.Millisecond}.nextLimit())
	assert.Equal(t, slowPageSize, page{bytes: 100, took: time.Minute}.nextLimit())
}
