package payout

import (
	"archive/zip"
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"
)

const firstSheet = "Sheet1"

func check(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// asWorkbook stores what looks like a number as one, as a spreadsheet does.
func asWorkbook(t *testing.T, csvPath string, changes ...func(*excelize.File) error) string {
	text, err := os.ReadFile(csvPath)
	check(t, err)
	reader := csv.NewReader(strings.NewReader(string(text)))
	reader.LazyQuotes, reader.FieldsPerRecord = true, -1
	rows, err := reader.ReadAll()
	check(t, err)
	book, path := excelize.NewFile(), filepath.Join(t.TempDir(), "payouts.xlsx")
	for y, row := range rows {
		for x, cell := range row {
			place := string(rune('A'+x)) + strconv.Itoa(y+1)
			if number, err := strconv.ParseFloat(strings.ReplaceAll(cell, ",", ""), 64); err == nil {
				check(t, book.SetCellFloat(firstSheet, place, number, -1, 64))
			} else if cell != "" {
				check(t, book.SetCellStr(firstSheet, place, cell))
			}
		}
	}
	for _, change := range changes {
		check(t, change(book))
	}
	check(t, book.SaveAs(path), book.Close())
	return path
}

// rewriteSheet edits the saved XML, for what other programs write and excelize does not.
func rewriteSheet(t *testing.T, path string, edit func(string) string) string {
	in, err := zip.OpenReader(path)
	check(t, err)
	file, err := os.Create(filepath.Join(t.TempDir(), "edited.xlsx"))
	check(t, err)
	out := zip.NewWriter(file)
	for _, part := range in.File {
		if !strings.HasSuffix(part.Name, "sheet1.xml") {
			check(t, out.Copy(part))
			continue
		}
		from, err := part.Open()
		check(t, err)
		text, err := io.ReadAll(from)
		check(t, err)
		to, err := out.Create(part.Name)
		check(t, err)
		_, err = io.WriteString(to, edit(string(text)))
		check(t, err)
	}
	check(t, out.Close(), file.Close(), in.Close())
	return file.Name()
}

const twoRows, asWritten = "id,to,amount,note\na,@A,1.5\nb,@B,2", "a @A 1.5 ether; b @B 2 ether"

func styled(place string, value any, style excelize.Style) func(*excelize.File) error {
	return func(book *excelize.File) error {
		index, err := book.NewStyle(&style)
		return errors.Join(err, book.SetCellValue(firstSheet, place, value), book.SetCellStyle(firstSheet, place, place, index))
	}
}

func formatted(place string, value any, code string) func(*excelize.File) error {
	return styled(place, value, excelize.Style{CustomNumFmt: &code})
}

func TestAWorkbookPaysWhatItShows(t *testing.T) {
	otherSheet := func(visible bool) func(*excelize.File) error {
		return func(book *excelize.File) error {
			_, err := book.NewSheet("June")
			return errors.Join(err, book.SetSheetRow("June", "B3", &[]string{expand("@C"), "7"}), book.SetSheetVisible("June", visible))
		}
	}
	for name, c := range map[string]struct {
		change      func(*excelize.File) error
		flags, want string
	}{
		"grouped":              {formatted("C3", 1000.125, "#,##0.000"), "", "a @A 1.5 ether; b @B 1000.125 ether"},
		"accounting":           {formatted("C2", 1.5, `_(* #,##0.00_);_(* \(#,##0.00\);_(* "-"??_);_(@_)`), "", asWritten},
		"long and general":     {formatted("C3", 2.123456789012, "General"), "", "a @A 1.5 ether; b @B 2.123456789012 ether"},
		"tiny":                 {styled("C3", 1e-9, excelize.Style{Font: &excelize.Font{Bold: true}}), "", "a @A 1.5 ether; b @B 0.000000001 ether"},
		"unit in format":       {formatted("C3", 2, `0.0 "gwei"`), "", "a @A 1.5 ether; b @B 0.000000002 ether"},
		"dollars":              {formatted("C3", 2, `"$"#,##0.00`), "", `!line 3: the amount is in "$"`},
		"euros":                {formatted("C3", 2, `#,##0.00\ [$€-407]`), "", `!line 3: the amount is in "€"`},
		"rounded":              {styled("C3", 2.126, excelize.Style{NumFmt: 2}), "", `!cell C3: it holds 2.126, and shows "2.13"`},
		"percent":              {styled("C3", 0.5, excelize.Style{NumFmt: 9}), "", `!cell C3…"50%"`},
		"negative in red":      {formatted("C3", -2, `0.00;[Red]0.00`), "", "!line 3…not an amount"},
		"wei beyond 15 digits": {styled("C3", 1234567890123450000, excelize.Style{}), "", "!cell C3…lost digits"},
		"cut to a round one":   {styled("C3", 1e18, excelize.Style{NumFmt: 1}), "", "!cell C3…lost digits"},
		"cut fraction":         {styled("C3", 0.123456789012345, excelize.Style{}), "", "!cell C3…lost digits"},
		"long text":            {styled("C3", "2.123456789012345678", excelize.Style{}), "", "a @A 1.5 ether; b @B 2.123456789012345678 ether"},
		"long id":              {styled("A3", 1234567890123450000, excelize.Style{}), "", "!id: cell A3…lost digits"},
		"padded id":            {formatted("A3", 7, "000"), "", "a @A 1.5 ether; 007 @B 2 ether"},
		"date as id":           {styled("A3", 46082, excelize.Style{NumFmt: 16}), "", "!id: cell A3…date"},
		"date as amount":       {formatted("C3", 46082, "d.m"), "", "!amount: cell C3…date"},
		"date in a note":       {formatted("D3", time.Now(), "yyyy-mm-dd"), "", asWritten},
		"truth value":          {styled("C3", true, excelize.Style{}), "", "!cell C3…truth value"},
		"struck through":       {styled("B3", expand("@B"), excelize.Style{Font: &excelize.Font{Strike: true}}), "", "!cell B3…struck through"},
		"hidden row":           {func(b *excelize.File) error { return b.SetRowVisible(firstSheet, 3, false) }, "", "!line 3: is hidden"},
		"hidden amounts":       {func(b *excelize.File) error { return b.SetColVisible(firstSheet, "C", false) }, "", `!"amount" is hidden`},
		"merged amounts":       {func(b *excelize.File) error { return b.MergeCell(firstSheet, "C2", "C3") }, "", "!line 3: amount: is empty"},
		"too wide":             {styled("XFD2", 1, excelize.Style{}), "", "!limit of 256 columns"},
		"two sheets":           {otherSheet(true), "", `!"Sheet1" "June"…--sheet`},
		"a chosen sheet":       {otherSheet(true), "sheet=june batch=june", "@C 7 ether"},
		"a missing sheet":      {otherSheet(true), "sheet=May", `!no sheet "May"`},
		"a hidden sheet":       {otherSheet(false), "", asWritten},
	} {
		t.Run(name, func(t *testing.T) {
			expectRead(t, asWorkbook(t, save(t, twoRows), c.change), "unit=ether "+c.flags, c.want)
		})
	}
}

func TestFormulasAndDamagedWorkbooks(t *testing.T) {
	const cell = `<c r="C3"><v>2</v></c>`
	path := asWorkbook(t, save(t, twoRows))
	for _, c := range [][3]string{
		{cell, `<c r="C3"><v>1.1000000000000001</v></c>`, "a @A 1.5 ether; b @B 1.1 ether"},
		{cell, `<c r="C3"><f>1.1*3</f><v>3.3000000000000003</v></c>`, "a @A 1.5 ether; b @B 3.3 ether"},
		{cell, `<c r="C3"><v>3.3000000000000003</v></c>`, "!lost digits"},
		{cell, `<c r="C3"><f>1/3</f><v>0.33333333333333331</v></c>`, "!lost digits"},
		{cell, `<c r="C3"><f>1+1</f><v></v></c>`, "!cell C3: its formula has no saved value"},
		{cell, `<c r="C3" t="e"><f>1/0</f><v>#DIV/0!</v></c>`, "!cell C3…error"},
		{"</sheetData>", `<row r="9"><c r="B9" t="str"><f>""</f><v></v></c></row></sheetData>`, asWritten},
		{"</sheetData>", `<row r="9"><c r="B9"><f>B2</f></c></row></sheetData>`, "!line 9…no saved value"},
		{`<row r="3"`, `<<row r="3"`, "!XML syntax error"},
	} {
		t.Run(c[2], func(t *testing.T) {
			expectRead(t, rewriteSheet(t, path, func(text string) string { return strings.Replace(text, c[0], c[1], 1) }), "unit=ether", c[2])
		})
	}
	check(t, os.WriteFile(path, []byte(expand(twoRows)), 0o600))
	expectRead(t, path, "", "!cannot be read…save it as CSV")

	var huge bytes.Buffer
	archive := zip.NewWriter(&huge)
	_, err := archive.CreateRaw(&zip.FileHeader{Name: "xl/worksheets/sheet1.xml", Method: zip.Deflate, UncompressedSize64: 65 << 20})
	check(t, err, archive.Close(), os.WriteFile(path, huge.Bytes(), 0o600))
	expectRead(t, path, "", "!unzip size exceeds…64 MiB")
}
