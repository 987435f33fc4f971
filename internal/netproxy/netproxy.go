// Package netproxy puts a slow or faulty network in front of a server on loopback, for tests and benchmarks.
package netproxy

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	packetBytes = 64 << 10
	// packetsInFlight is a connection's window. At 16 MB, a delay alone hardly limits its bandwidth.
	packetsInFlight = 256
)

// Link describes one direction of the network. The zero value is as fast as loopback.
type Link struct {
	// Delay is added to every byte, so a round trip takes the sum of both directions' delays.
	Delay time.Duration
	// BytesPerSecond is shared by all connections. Zero is no limit.
	BytesPerSecond int
}

// Proxy relays TCP connections to one server. It is safe for concurrent use.
type Proxy struct {
	listener           net.Listener
	server             url.URL
	toServer, toClient direction
	running            sync.WaitGroup

	mu   sync.Mutex
	down bool
	// alive ends when the present connections are cut.
	alive context.Context
	cut   context.CancelFunc
}

// Start listens on a free port of loopback, and relays to the host and port of a URL, which must be on loopback too.
func Start(serverURL string) (*Proxy, error) {
	server, err := url.Parse(serverURL)
	if err != nil {
		return nil, err
	}
	if !net.ParseIP(server.Hostname()).IsLoopback() {
		return nil, fmt.Errorf("netproxy: %q is not a loopback address", server.Hostname())
	}
	p := &Proxy{server: *server}
	if p.listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return nil, err
	}
	p.alive, p.cut = context.WithCancel(context.Background())
	p.Shape(Link{}, Link{})
	p.running.Go(p.accept)
	return p, nil
}

// Addr is the proxy's host and port.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// URL is the server's URL by way of the proxy.
func (p *Proxy) URL() string {
	through := p.server
	through.Host = p.Addr()
	return through.String()
}

// Shape sets both directions, for present connections too.
func (p *Proxy) Shape(toServer, toClient Link) {
	p.toServer.set(toServer)
	p.toClient.set(toClient)
}

// Cut ends the present connections, and loses their bytes in flight. New ones succeed.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
	if !p.down {
		p.alive, p.cut = context.WithCancel(context.Background())
	}
}

// SetDown begins or ends an outage, which cuts the present connections and every new one.
func (p *Proxy) SetDown(down bool) {
	p.mu.Lock()
	changed := p.down != down
	p.down = down
	p.mu.Unlock()
	if changed {
		p.Cut()
	}
}

// Close stops listening, cuts all connections, and waits for them to end.
func (p *Proxy) Close() error {
	err := p.listener.Close()
	p.SetDown(true)
	p.running.Wait()
	return err
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.mu.Lock()
		alive := p.alive
		p.mu.Unlock()
		p.running.Go(func() { p.relay(alive, client) })
	}
}

// relay serves a connection until either side has closed and its last bytes are delivered, or until it is cut.
func (p *Proxy) relay(ctx context.Context, client net.Conn) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", p.server.Host)
	if err != nil {
		return
	}
	defer server.Close()

	ctx, end := context.WithCancel(ctx)
	defer end()
	carry := func(d *direction, from, to net.Conn) {
		packets := make(chan packet, packetsInFlight)
		p.running.Go(func() { d.receive(ctx, from, packets) })
		p.running.Go(func() { d.deliver(ctx, packets, to); end() })
	}
	carry(&p.toServer, client, server)
	carry(&p.toClient, server, client)
	<-ctx.Done()
}

type packet struct {
	data []byte
	due  time.Time
}

type direction struct {
	delay     atomic.Int64
	bandwidth atomic.Pointer[rate.Limiter]
}

func (d *direction) set(link Link) {
	limit := rate.Inf
	if link.BytesPerSecond > 0 {
		limit = rate.Limit(link.BytesPerSecond)
	}
	d.delay.Store(int64(link.Delay))
	d.bandwidth.Store(rate.NewLimiter(limit, packetBytes))
}

// receive goes on reading while earlier packets wait, so that delays overlap as they do on a wire.
func (d *direction) receive(ctx context.Context, from net.Conn, packets chan<- packet) {
	defer close(packets)
	buffer := make([]byte, packetBytes)
	for {
		n, err := from.Read(buffer)
		if err != nil || d.bandwidth.Load().WaitN(ctx, n) != nil {
			return
		}
		select {
		case packets <- packet{bytes.Clone(buffer[:n]), time.Now().Add(time.Duration(d.delay.Load()))}:
		case <-ctx.Done():
			return
		}
	}
}

func (*direction) deliver(ctx context.Context, packets <-chan packet, to net.Conn) {
	for packet := range packets {
		select {
		case <-time.After(time.Until(packet.due)):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return
		}
		if _, err := to.Write(packet.data); err != nil {
			return
		}
	}
}
