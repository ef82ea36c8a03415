package harness

import (
	"os"
	"path/filepath"
	"testing"
)

// Python returns the interpreter that has web3.py, and the folder of the scripts.
func Python(t testing.TB) (program, folder string) {
	t.Helper()
	folder = filepath.Join(Root(), "tests", "clients")
	if _, err := os.Stat(filepath.Join(folder, ".venv", "installed")); err != nil {
		Missing(t, "web3.py", "install Python 3.11 or later with venv, then run `make test` again")
	}
	return filepath.Join(folder, ".venv", "bin", "python"), folder
}
