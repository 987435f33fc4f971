package pgcluster_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/pgcluster"
	"github.com/tablerelay/tablerelay/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestServerDiesWithItsParent(t *testing.T) {
	const asParent = "PGCLUSTER_TEST_PARENT"
	if os.Getenv(asParent) != "" {
		fmt.Println(pgtest.Start(t).Server.DataDir())
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	pgtest.Program(t, "initdb")
	parent := exec.Command(os.Args[0], "-test.run", t.Name())
	parent.Env = append(os.Environ(), asParent+"=1")
	_, err := parent.StdinPipe()
	require.NoError(t, err)
	out, err := parent.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, parent.Start())
	line, _, err := bufio.NewReader(out).ReadLine()
	require.NoError(t, err)
	pidFile := filepath.Join(string(line), "postmaster.pid")
	require.FileExists(t, pidFile)

	require.NoError(t, parent.Process.Kill())
	require.Error(t, parent.Wait())
	require.Eventually(t, func() bool {
		_, err := os.Stat(pidFile)
		return os.IsNotExist(err)
	}, time.Minute, 10*time.Millisecond)
	require.NoError(t, os.RemoveAll(filepath.Dir(string(line))))
}

func TestBadSettingIsReported(t *testing.T) {
	pgtest.Program(t, "initdb")
	_, err := pgcluster.Start(t.Context(), "no_such_setting=1")
	require.ErrorContains(t, err, "no_such_setting")
}

func TestWrongPGBinIsNoReasonToSkip(t *testing.T) {
	t.Setenv("PG_BIN", t.TempDir())
	_, err := pgcluster.Program("initdb")
	require.ErrorContains(t, err, "PG_BIN")
	require.NotErrorIs(t, err, pgcluster.ErrMissing)
}
