package strictjson

import "fmt"

const (
	maxDepth = 64
	// maxValues keeps a body of tiny values from costing many times its size once it is decoded.
	maxValues = 100_000
	// maxStringBytes holds the largest transaction with blobs, in hex.
	maxStringBytes = 2200 << 10
)

// CheckShape refuses JSON that is too deep, or has too many values or too long a string, at the byte where that shows, and without decoding it.
// It also counts the elements of the outermost array or object. It leaves bad syntax to the decoder.
func CheckShape(data []byte) (elements int, err error) {
	depth, values, inString, start := 0, 0, false, 0
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case inString && i-start > maxStringBytes:
			return elements, fmt.Errorf("a JSON string is longer than the limit of %d KiB", maxStringBytes>>10)
		case inString && c == '\\':
			i++
		case c == '"':
			inString, start = !inString, i
		case inString:
		case c == ']' || c == '}':
			depth--
		case c == '[' || c == '{' || c == ',':
			if c != ',' {
				depth++
			}
			if depth == 1 {
				elements++
			}
			if depth > maxDepth {
				return elements, fmt.Errorf("the JSON is nested deeper than the limit of %d", maxDepth)
			}
			if values++; values > maxValues {
				return elements, fmt.Errorf("the JSON has more values than the limit of %d", maxValues)
			}
		}
	}
	return elements, nil
}
