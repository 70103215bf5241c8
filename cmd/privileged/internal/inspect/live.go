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
	// enterScreen switches to the alternate screen, hides the cursor and turns
	// off wrapping. Only the terminal knows how wide a character is.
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
		text := fitToScreen(statuses, opts.Limit, cmp.Or(width, 80), cmp.Or(height, 24))
		if _, err := io.WriteString(screen, text); err != nil {
			return err
		}
	}
}

func quitOnKey(keys io.Reader, quit func()) {
	defer quit()
	const quitKeys = "qQ\x03\x04" // with Ctrl-C and Ctrl-D
	buf := make([]byte, 64)
	for {
		n, err := keys.Read(buf)
		if err != nil || bytes.ContainsAny(buf[:n], quitKeys) {
			return
		}
	}
}

// fitToScreen returns the text that redraws the screen, with as many rows as fit.
func fitToScreen(statuses []Status, rows, width, height int) string {
	lines := func() []string { return strings.Split(renderText(statuses, rows, width, bold)+"q quits", "\n") }
	rows = min(rows, height)
	for rows > 1 && len(lines()) > height {
		rows--
	}
	shown := lines()
	shown = shown[:max(min(len(shown), height), 0)]
	for i, line := range shown {
		runes := []rune(line)
		isHeading := strings.HasPrefix(line, boldOn) // a cut would lose its boldOff
		if width > 0 && len(runes) > width && !isHeading {
			shown[i] = string(runes[:width-1]) + "…"
		}
	}
	return cursorHome + clearLine + strings.Join(shown, "\r\n"+clearLine) + clearBelow
}
