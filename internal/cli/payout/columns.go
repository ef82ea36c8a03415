package payout

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/cli/sheet"
)

// Role is what a column is used for. It is empty for one that is not used.
type Role string

const (
	roleTo       Role = "to"
	roleAmount   Role = "amount"
	roleID       Role = "id"
	roleToken    Role = "token"
	roleUnit     Role = "unit"
	roleDecimals Role = "decimals"
	roleChain    Role = "chain"
	roleFrom     Role = "from"
	roleIgnore   Role = "ignore"
)

// Column is a header, and its use.
type Column struct {
	Name string
	Role Role
}

// UnmarshalText reads "to=Wallet".
func (c *Column) UnmarshalText(text []byte) error {
	roles := []Role{roleTo, roleAmount, roleID, roleToken, roleUnit, roleDecimals, roleChain, roleFrom, roleIgnore}
	role, name, _ := strings.Cut(string(text), "=")
	if c.Role, c.Name = Role(strings.ToLower(strings.TrimSpace(role))), strings.TrimSpace(name); c.Name == "" || !slices.Contains(roles, c.Role) {
		return fmt.Errorf("%q is not USE=HEADER, such as to=Wallet: the uses are %s", text, roles)
	}
	return nil
}

// Used is false for a column that makes no difference to the payout.
func (c Column) Used() bool { return c.Role != "" && c.Role != roleIgnore }

func (c Column) is(header string) bool {
	return strings.EqualFold(strings.Join(strings.Fields(c.Name), " "), strings.Join(strings.Fields(header), " "))
}

var (
	holdsAddress = regexp.MustCompile(`0[xX][0-9a-fA-F]{40}\b`)
	isAddress    = regexp.MustCompile(`^0[xX][0-9a-fA-F]{40}$`)
)

// parseAddress also takes the 0X of a column that has been put in upper case.
func parseAddress(text string) (client.Address, error) {
	return client.ParseAddress(strings.Replace(text, "0X", "0x", 1))
}

// layout is a table's columns, and the rows below their header.
type layout struct {
	columns []Column
	rows    []sheet.Row
	// to, amount and id index the columns. The last is -1 in a file without ids.
	to, amount, id int
	// amountClaims is what the amount's header says of its asset or unit.
	amountClaims []string
	// amountInTokens is set for a header such as "Token amount".
	amountInTokens bool
}

// isHeader wants a name for the recipient and one for the amount.
func (t Terms) isHeader(row sheet.Row) bool {
	var to, amount bool
	for _, cell := range row.Cells {
		role, _ := t.roleOf(cell.Text)
		to, amount = to || role == roleTo, amount || role == roleAmount
		if holdsAddress.MatchString(cell.Text) {
			return false
		}
	}
	return to && amount
}

// isBare matches a row of a file that has no header: an address and an amount, in either order.
func isBare(row sheet.Row) bool {
	filled := row.Filled()
	return len(filled) == 2 && isAddress.MatchString(row.Cells[filled[0]].Text) != isAddress.MatchString(row.Cells[filled[1]].Text)
}

func (t Terms) roleOf(header string) (Role, rank) {
	if i := slices.IndexFunc(t.Columns, func(c Column) bool { return c.is(header) }); i >= 0 {
		return t.Columns[i].Role, given
	}
	return usualRole(header)
}

func bareLayout(table sheet.Table) layout {
	filled := table.Rows[0].Filled()
	l := layout{columns: make([]Column, filled[1]+1), rows: table.Rows, to: filled[0], amount: filled[1], id: -1}
	if !isAddress.MatchString(table.Rows[0].Cells[l.to].Text) {
		l.to, l.amount = l.amount, l.to
	}
	l.columns[l.to], l.columns[l.amount] = Column{unnamed(l.to), roleTo}, Column{unnamed(l.amount), roleAmount}
	return l
}

func unnamed(index int) string { return fmt.Sprint("column ", index+1) }

// headedLayout gives each column its role, and refuses where it would have to guess.
func (t Terms) headedLayout(table sheet.Table) (l layout, err error) {
	header := table.Rows[0]
	l = layout{columns: make([]Column, len(header.Cells)), rows: table.Rows[1:]}
	ranks := make([]rank, len(l.columns))
	for i, cell := range header.Cells {
		c := &l.columns[i]
		c.Name = cell.Text
		c.Role, ranks[i] = t.roleOf(cell.Text)
		if c.Role == "" && !slices.ContainsFunc(words(c.Name), among(otherWords)) && l.holdsAssets(i) {
			c.Role = roleToken
		}
	}
	if err := t.checkNamed(l.columns); err != nil {
		return l, err
	}
	if l.to, err = l.choose(roleTo, ranks, isAddress.MatchString); err != nil {
		return l, err
	}
	if l.amount, err = l.choose(roleAmount, ranks, anyText); err != nil {
		return l, err
	}
	if l.id, err = l.choose(roleID, ranks, anyText); err != nil {
		return l, err
	}
	l.amountClaims = claimsOfHeader(l.columns[l.amount].Name, ranks[l.amount] == given)
	l.amountInTokens = slices.ContainsFunc(words(l.columns[l.amount].Name), among(tokenWords))
	for i := range l.columns {
		c, filled := &l.columns[i], l.any(i, anyText)
		if filled {
			c.Name = cmp.Or(c.Name, unnamed(i))
		}
		switch essential := i == l.to || i == l.amount; {
		case !essential && !filled:
			c.Role = ""
		case essential && ranks[i] != given && slices.Contains(table.HiddenColumns, i):
			return l, fmt.Errorf("the column %q is hidden: show it, or give --column %q", c.Name, string(c.Role)+"="+c.Name)
		case c.Role == "" && ranks[l.to] == vague && l.any(i, isAddress.MatchString):
			return l, ambiguous(roleTo, []string{l.columns[l.to].Name, c.Name})
		}
	}
	if l.id >= 0 && l.columns[l.id].Role == "" {
		l.id = -1
	}
	return l, nil
}

func (t Terms) checkNamed(columns []Column) error {
	for _, named := range t.Columns {
		if !slices.ContainsFunc(columns, func(c Column) bool { return named.is(c.Name) && c.Role == named.Role }) {
			return fmt.Errorf("--column %s=%s: the file has no such header, or it is named twice", named.Role, named.Name)
		}
	}
	return nil
}

func anyText(string) bool { return true }

// any reports whether a cell of the column is filled, and fits.
func (l layout) any(column int, fits func(string) bool) bool {
	return slices.ContainsFunc(l.rows, func(row sheet.Row) bool { return !row.Cell(column).Empty() && fits(row.Cell(column).Text) })
}

// holdsAssets reports whether at least half of what a column holds is well-known symbols and units.
func (l layout) holdsAssets(column int) bool {
	known, filled := 0, 0
	for _, row := range l.rows {
		if text := row.Cell(column).Text; text != "" {
			if filled++; isKnownAsset(text) {
				known++
			}
		}
	}
	return known > 0 && 2*known >= filled
}

// choose leaves the role to one column: the one that was named, or else the best named of those whose cells fit.
func (l layout) choose(role Role, ranks []rank, fits func(string) bool) (int, error) {
	var best []int
	bestScore := -1
	for i, c := range l.columns {
		if c.Role != role {
			continue
		}
		score := int(ranks[i])
		if ranks[i] == given || l.any(i, fits) {
			score += int(given)
		}
		if score > bestScore {
			best, bestScore = nil, score
		}
		if score == bestScore {
			best = append(best, i)
		}
		l.columns[i].Role = ""
	}
	if len(best) == 0 {
		return -1, nil
	}
	if len(best) > 1 && bestScore >= int(given) {
		return -1, ambiguous(role, []string{l.columns[best[0]].Name, l.columns[best[1]].Name})
	}
	l.columns[best[0]].Role = role
	return best[0], nil
}

func ambiguous(role Role, names []string) error {
	return fmt.Errorf("the columns %q and %q could each be %q: rename one, or choose with --column %s=HEADER", names[0], names[1], role, role)
}
