// Package release describes what is installed and what is to be, the same way for charts and for plain manifests.
package release
