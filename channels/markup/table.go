package markup

import (
	"strings"

	"github.com/clipperhouse/displaywidth"
	"github.com/yuin/goldmark/ast"
	extast "github.com/yuin/goldmark/extension/ast"
)

const (
	phoneWidth = 36 // monospace columns that a phone shows without wrapping
	columnGap  = "  "
)

// table writes a grid where one fits a phone, and otherwise each row as labelled lines.
func (l *layout) table(table *extast.Table) {
	l.inCell = true
	defer func() { l.inCell = false }()

	var rows [][]string
	widths := make([]int, len(table.Alignments))
	for row := table.FirstChild(); row != nil; row = row.NextSibling() {
		var cells []string
		for cell := row.FirstChild(); cell != nil && len(cells) < len(widths); cell = cell.NextSibling() {
			text := l.plainCell(cell)
			widths[len(cells)] = max(widths[len(cells)], displaywidth.String(text))
			cells = append(cells, text)
		}
		rows = append(rows, cells)
	}
	total := len(columnGap) * (len(widths) - 1)
	for _, width := range widths {
		total += width
	}
	if total <= phoneWidth || len(rows) == 1 {
		l.codeBlock(grid(rows, widths, table.Alignments), "")
	} else {
		l.records(table, rows)
	}
}

func (l *layout) plainCell(cell ast.Node) string {
	inner := layout{source: l.source, inCell: true}
	inner.inlines(cell)
	text, _ := dialects[Plain].write(inner.document(), 0, inner.text.Len())
	return text
}

func grid(rows [][]string, widths []int, alignments []extast.Alignment) string {
	var lines []string
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, text := range row {
			padding := strings.Repeat(" ", widths[i]-displaywidth.String(text))
			if cells[i] = text + padding; alignments[i] == extast.AlignRight {
				cells[i] = padding + text
			}
		}
		lines = append(lines, strings.TrimRight(strings.Join(cells, columnGap), " "))
		if len(lines) == 1 {
			for i := range cells {
				cells[i] = strings.Repeat("-", widths[i])
			}
			lines = append(lines, strings.Join(cells, columnGap))
		}
	}
	return strings.Join(lines, "\n")
}

func (l *layout) records(table *extast.Table, rows [][]string) {
	header, separator := rows[0], ""
	for row := table.FirstChild().NextSibling(); row != nil; row = row.NextSibling() {
		for i, cell := 0, row.FirstChild(); cell != nil && i < len(header); i, cell = i+1, cell.NextSibling() {
			if !cell.HasChildren() {
				continue
			}
			l.write(separator)
			if header[i] != "" {
				l.styled(bold, "", func() { l.write(header[i] + ":") })
				l.write(" ")
			}
			l.inlines(cell)
			separator = "\n" + l.indent
		}
		separator = "\n\n" + l.indent
	}
}
