package inspect

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

const (
	// The other screen, no cursor, and no wrapping: only the terminal knows how wide a character is.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	cursorHome  = "\x1b[H"
	clearLine   = "\x1b[2K"
	clearBelow  = "\x1b[J"
	boldOn      = "\x1b[1m"
	boldOff     = "\x1b[m"

	firstInterval = 200 * time.Millisecond // so that the screen is not blank for long
)

func bold(text string) string { return boldOn + text + boldOff }

// Live is Top on a terminal, drawn again and again until q, Ctrl-C or the end of ctx.
func Live(ctx context.Context, keys, screen *os.File, paths map[string]string, opts TopOptions) error {
	ctx, quit := context.WithCancel(ctx)
	defer quit()
	if before, err := term.MakeRaw(int(keys.Fd())); err == nil {
		defer term.Restore(int(keys.Fd()), before) //nolint:errcheck // fails only if the terminal has gone
		go quitOnKey(keys, quit)
	}
	if _, err := io.WriteString(screen, enterScreen); err != nil {
		return err
	}
	defer io.WriteString(screen, leaveScreen) //nolint:errcheck // likewise
	watcher := Watch(paths)
	defer watcher.Close()
	for window := min(firstInterval, opts.Interval); ; window = opts.Interval {
		next := time.Now().Add(window)
		statuses := watcher.Survey(ctx, window, opts.Limit)
		if sleep(ctx, time.Until(next)) != nil { // a survey of no segment takes no time
			return nil
		}
		width, height, _ := term.GetSize(int(screen.Fd()))
		if _, err := io.WriteString(screen, fitted(statuses, opts.Limit, cmp.Or(width, 80), cmp.Or(height, 24))); err != nil {
			return err
		}
	}
}

func quitOnKey(keys io.Reader, quit func()) {
	defer quit()
	for buf := make([]byte, 64); ; {
		if n, err := keys.Read(buf); err != nil || bytes.ContainsAny(buf[:n], "qQ\x03\x04") {
			return
		}
	}
}

// fitted is a frame that replaces the screen's, with as many rows as fit.
func fitted(statuses []Status, rows, width, height int) string {
	lines := func() []string { return strings.Split(frame(statuses, rows, bold)+"q quits", "\n") }
	for rows = min(rows, height); rows > 1 && len(lines()) > height; {
		rows--
	}
	shown := lines()
	shown = shown[:max(min(len(shown), height), 0)]
	for i, line := range shown {
		if runes := []rune(line); len(runes) > width && width > 0 && !strings.HasPrefix(line, boldOn) {
			shown[i] = string(runes[:width-1]) + "…"
		}
	}
	return cursorHome + clearLine + strings.Join(shown, "\r\n"+clearLine) + clearBelow
}
