//go:build linux

package timeline

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// required is the variable that, if set, turns a skip into a failure.
const required = "REQUIRE_CHROMIUM"

type object = map[string]any

// browser is a headless Chromium that can resolve no host, driven by the DevTools protocol over pipes.
type browser struct {
	commands, pipe *os.File
	replies        *bufio.Reader
	log            string // the path of its standard error
	lastID         int
}

func newBrowser(t testing.TB) *browser {
	t.Helper()
	if testing.Short() {
		t.Skip("starts a browser")
	}
	program, err := exec.LookPath("chromium")
	//nolint:forbidigo // it steers tests, and is no parameter
	if err != nil && os.Getenv(required) == "" {
		t.Skipf("needs Chromium (apt-get install chromium): %v", err)
	} else if err != nil {
		t.Fatal(err)
	}
	// Its sockets' paths would be too long under t.TempDir.
	home, err := os.MkdirTemp("", "goccl-browser-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(home) })
	log, logErr := os.Create(filepath.Join(home, "log"))
	in, commands, inErr := os.Pipe()
	replies, out, outErr := os.Pipe()
	if err := errors.Join(logErr, inErr, outErr); err != nil {
		t.Fatal(err)
	}
	// Its sandbox refuses root, as which CI runs.
	cmd := exec.Command(program, "--headless", "--no-sandbox", "--remote-debugging-pipe", "--user-data-dir="+home, "--no-first-run",
		"--disable-gpu", "--disable-dev-shm-usage", "--disable-background-networking", "--disable-component-update", "--disable-extensions",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND", "about:blank")
	cmd.Env = []string{"PATH=/usr/bin:/bin", "HOME=" + home, "TMPDIR=" + home, "DBUS_SESSION_BUS_ADDRESS=disabled:", "DBUS_SYSTEM_BUS_ADDRESS=disabled:"}
	cmd.Stderr, cmd.ExtraFiles = log, []*os.File{in, out}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := errors.Join(cmd.Start(), in.Close(), out.Close(), log.Close()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_, _, _ = cmd.Wait(), commands.Close(), replies.Close()
	})
	return &browser{commands: commands, pipe: replies, replies: bufio.NewReader(replies), log: log.Name()}
}

// A tab fails its test if its page throws, logs an error or asks for anything but itself.
type tab struct {
	*browser
	t            testing.TB
	session, url string
	loaded       bool
}

func (b *browser) open(t testing.TB, path string) *tab {
	t.Helper()
	p := &tab{browser: b, t: t, url: "file://" + path}
	var made struct{ TargetID, SessionID string }
	p.call("Target.createTarget", object{"url": "about:blank"}, &made)
	p.call("Target.attachToTarget", object{"targetId": made.TargetID, "flatten": true}, &made)
	p.session = made.SessionID
	t.Cleanup(func() { p.call("Target.closeTarget", object{"targetId": made.TargetID}, nil) })
	for _, domain := range []string{"Page", "Runtime", "Log", "Network"} {
		p.call(domain+".enable", nil, nil)
	}
	p.resize(1280, 1400)
	p.load()
	return p
}

func (p *tab) load() {
	p.t.Helper()
	p.loaded = false
	p.call("Page.navigate", object{"url": p.url}, nil)
	for !p.loaded {
		p.receive()
	}
}

type message struct {
	ID                    int
	Method, SessionID     string
	Params, Result, Error json.RawMessage
}

func (p *tab) receive() (m message) {
	p.t.Helper()
	_ = p.pipe.SetReadDeadline(time.Now().Add(2 * time.Minute))
	text, err := p.replies.ReadBytes(0)
	if err != nil {
		log, _ := os.ReadFile(p.log)
		p.t.Fatalf("Chromium does not answer: %v\n%s", err, log)
	}
	p.decode(text[:len(text)-1], &m)
	if m.SessionID != p.session {
		return m
	}
	switch m.Method {
	case "Page.loadEventFired":
		p.loaded = true
	case "Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening":
		if !bytes.Contains(m.Params, []byte("willReadFrequently")) { // a hint about the tests' reading of pixels
			p.t.Errorf("%s: %s", m.Method, m.Params)
		}
	case "Network.requestWillBeSent":
		var sent struct{ Request struct{ URL string } }
		p.decode(m.Params, &sent)
		if sent.Request.URL != p.url && sent.Request.URL != "data:," {
			p.t.Errorf("the page asked for %s", sent.Request.URL)
		}
	}
	return m
}

func (p *tab) decode(text []byte, into any) {
	p.t.Helper()
	if err := json.Unmarshal(text, into); err != nil {
		p.t.Fatalf("%v in %s", err, text)
	}
}

func (p *tab) call(method string, params object, result any) {
	p.t.Helper()
	p.lastID++
	request := object{"id": p.lastID, "method": method}
	if params != nil {
		request["params"] = params
	}
	if p.session != "" {
		request["sessionId"] = p.session
	}
	text, _ := json.Marshal(request)
	if _, err := p.commands.Write(append(text, 0)); err != nil {
		p.t.Fatal(err)
	}
	m := p.receive()
	for m.ID != p.lastID {
		m = p.receive()
	}
	if m.Error != nil {
		p.t.Fatalf("%s: %s", method, m.Error)
	} else if result != nil {
		p.decode(m.Result, result)
	}
}

// eval returns an expression's value once the page has drawn what it had pending.
func eval[T any](p *tab, format string, args ...any) T {
	p.t.Helper()
	var reply struct {
		Result           struct{ Value T }
		ExceptionDetails json.RawMessage
	}
	expression := "new Promise(requestAnimationFrame).then(() => " + fmt.Sprintf(format, args...) + ")"
	p.call("Runtime.evaluate", object{"expression": expression, "returnByValue": true, "awaitPromise": true}, &reply)
	if reply.ExceptionDetails != nil {
		p.t.Fatalf("%s: %s", expression, reply.ExceptionDetails)
	}
	return reply.Result.Value
}

// text is what an element shows, which is nothing if it is hidden.
func (p *tab) text(id string) string {
	p.t.Helper()
	return eval[string](p, `((e) => e.hidden ? "" : e.innerText)(document.getElementById(%q))`, id)
}

func (p *tab) resize(width, height int) {
	p.t.Helper()
	p.call("Emulation.setDeviceMetricsOverride", object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}, nil)
}

// A point is in the window's pixels.
type point struct{ X, Y float64 }

const shift = 8 // among the protocol's modifiers

func (p *tab) mouse(kind string, at point, more object) {
	p.t.Helper()
	more["type"], more["x"], more["y"] = kind, at.X, at.Y
	p.call("Input.dispatchMouseEvent", more, nil)
}

// hover returns the tooltip.
func (p *tab) hover(at point) string {
	p.t.Helper()
	p.mouse("mouseMoved", at, object{})
	return p.text("tooltip")
}

func (p *tab) wheel(at point, by float64) {
	p.t.Helper()
	p.mouse("mouseWheel", at, object{"deltaX": 0, "deltaY": by})
}

func (p *tab) drag(from, to point, modifiers int) {
	p.t.Helper()
	p.mouse("mousePressed", from, object{"button": "left", "clickCount": 1, "modifiers": modifiers})
	p.mouse("mouseMoved", to, object{"button": "left", "modifiers": modifiers})
	p.mouse("mouseReleased", to, object{"button": "left", "clickCount": 1, "modifiers": modifiers})
}

func (p *tab) click(at point, count int) {
	p.t.Helper()
	for _, kind := range []string{"mousePressed", "mouseReleased"} {
		p.mouse(kind, at, object{"button": "left", "clickCount": count})
	}
}

// press clicks the first element that matches.
func (p *tab) press(selector string) {
	p.t.Helper()
	p.click(eval[point](p, `((r) => ({x: r.x + r.width / 2, y: r.y + r.height / 2}))(document.querySelector(%q).getBoundingClientRect())`, selector), 1)
}

func (p *tab) key(key string) {
	p.t.Helper()
	p.call("Input.dispatchKeyEvent", object{"type": "keyDown", "key": key}, nil)
}
