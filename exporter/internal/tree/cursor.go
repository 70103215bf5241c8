package tree

import "bytes"

// A Cursor reads the labels of one leaf's series in turn. Neighbours share most
// of theirs, so it reports only those that differ from the series before.
type Cursor struct {
	last      []Labels // each label of that series, as it is printed
	unescaped []byte
}

// Reset readies the cursor for another leaf, all of whose first series' labels will be reported.
func (c *Cursor) Reset() { c.last = c.last[:0] }

// Move goes to a series, and calls changed with the position, name and
// unescaped value of each label that differs. The value is valid during the call.
func (c *Cursor) Move(l Labels, changed func(column int, name, value []byte)) {
	for column := 0; len(l) > 0; column++ {
		if column == len(c.last) {
			c.last = append(c.last, nil)
		}
		if last := c.last[column]; last == nil || !bytes.HasPrefix(l, last) {
			name, value, end := c.first(l)
			c.last[column] = l[:end]
			changed(column, name, value)
		}
		l = l[min(len(c.last[column])+1, len(l)):]
	}
}

// first returns the first label, and the length of its text.
func (c *Cursor) first(l Labels) (name, value []byte, end int) {
	equals := bytes.IndexByte(l, '=')
	name = l[:equals]
	text := l[equals+2:]
	for text[end] != '"' && text[end] != '\\' {
		end++
	}
	value = text[:end]
	if text[end] == '\\' {
		c.unescaped, end = unescape(c.unescaped[:0], text)
		value = c.unescaped
	}
	return name, value, equals + 2 + end + 1
}
