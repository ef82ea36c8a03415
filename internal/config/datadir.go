package config

import (
	"bytes"
	"slices"

	"github.com/pelletier/go-toml/v2"
)

// DataDirOf returns a file's data_dir, whatever else is wrong with the file, and reads no secret.
// Where it finds none it returns the default, so the folder may be another dispatcher's.
func DataDirOf(path string) string {
	c := checker{path: path}
	text, _ := ReadText(path) // the dispatcher will say why it cannot be read
	// After a mistake of syntax, each line is tried alone.
	for _, part := range slices.AppendSeq([][]byte{text}, bytes.Lines(text)) {
		var top struct {
			DataDir string `toml:"data_dir"`
		}
		if toml.Unmarshal(part, &top) == nil && top.DataDir != "" {
			return c.resolve(top.DataDir)
		}
	}
	return c.resolve(Default().DataDir)
}
