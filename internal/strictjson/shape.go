package strictjson

import "fmt"

const (
	maxDepth = 64
	// maxValues keeps a body of tiny values from costing many times its size once it is decoded.
	maxValues = 100_000
)

// CheckShape refuses JSON that is too deep or has too many values, at the byte where that shows, and without decoding it.
// It also counts the elements of the outermost array or object. It leaves bad syntax to the decoder.
func CheckShape(data []byte) (elements int, err error) {
	depth, values, inString := 0, 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case inString && c == '\\':
			i++
		case c == '"':
			inString = !inString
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
