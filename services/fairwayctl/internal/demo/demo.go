// Package demo runs the generator, the relay and the sampler on embedded servers, beside a plain topic.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/fairway/fairway/pkg/service"
	"github.com/fairway/fairway/services/fairwayctl/internal/slow"
)

const (
	plainTopic   = "events"
	fairTopic    = "events.fair"
	sampledTopic = "events.sampled"
	partitions   = 12
	timeLimit    = 3 * time.Minute
	// shareSpan is how far back the shares of a consumer's time look.
	shareSpan = 10 * time.Second

	// Two producers dump. The second sends far fewer records, but each takes the consumer costFactor times as long.
	cheap, costly = "p2", "p4"
	costFactor    = 10
)

// thin are the producers that send right behind the dumps.
var thin = []struct {
	name    string
	records int
}{{name: "p1", records: 30}, {name: "p3", records: 20}}

// A Scene sizes the demo.
type Scene struct {
	Dump            int           // the cheap producer's records
	Cost            time.Duration // how long a consumer takes for a record, unless it is the costly producer's
	SecondDumpAfter time.Duration // from the start until the costly producer dumps
	Watch           time.Duration // how long to go on after the thin producers have sent
	Keep            bool          // go on afterwards, with the status page
}

// Standard is the scene that users see.
var Standard = Scene{
	Dump: 1_000_000, Cost: 10 * time.Millisecond, SecondDumpAfter: 20 * time.Second, Watch: 30 * time.Second,
}

func (s Scene) costlyDump() int { return s.Dump / 100 }

func (s Scene) cost(producer string) time.Duration {
	if producer == costly {
		return costFactor * s.Cost
	}
	return s.Cost
}

// Run plays the scene. On a terminal, the view is redrawn in place.
func Run(ctx context.Context, scene Scene, out io.Writer, terminal bool) error {
	p := &performance{
		Scene: scene, plain: newConsumer(plainTopic, scene.cost), fair: newConsumer(fairTopic, scene.cost),
	}
	defer p.close()
	if err := p.open(); err != nil {
		return err
	}
	p.producers.brokers, p.producers.dump = p.relay.Kafka.Brokers, service.NewEnv(zerolog.Nop())
	fmt.Fprintf(out, "%s dumps %s jobs of %s on %d partitions. After %s, %s dumps %s jobs of %s.\n",
		cheap, humanize.Comma(int64(scene.Dump)), scene.cost(cheap), partitions,
		scene.SecondDumpAfter, costly, humanize.Comma(int64(scene.costlyDump())), scene.cost(costly))
	fmt.Fprintf(out,
		"Right behind that, %s sends %d and %s sends %d. One consumer reads that topic, one the relay's.\n",
		thin[0].name, thin[0].records, thin[1].name, thin[1].records)
	fmt.Fprintf(out, "Both commit every %s. The relay learns the jobs' lengths from that.\n\n", slow.CommitEvery)

	ctx, stop := context.WithCancel(ctx)
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return p.sampler.Run(ctx, newEnv()) })
	parts.Go(func() error {
		defer stop()
		if err := p.act(ctx, view{performance: p, out: out, terminal: terminal}); err != nil || !p.Keep {
			return err
		}
		return p.keep(ctx, out)
	})
	return parts.Wait()
}

// A performance is a Scene under way.
type performance struct {
	Scene
	servers
	producers   producers
	plain, fair *consumer
}

func (p *performance) act(ctx context.Context, v view) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit,
		errors.New("the demo ran out of time; is the machine very busy?"))
	defer cancel()
	relaying, stop := context.WithCancel(ctx)
	parts, relaying := errgroup.WithContext(relaying)
	env := p.startRelay(relaying, parts)
	parts.Go(func() error {
		defer stop()
		if err := until(relaying, func() bool { return env.Health.Err() == nil }); err != nil {
			return err
		}
		parts.Go(func() error { return p.plain.run(relaying, p.producers.brokers) })
		parts.Go(func() error { return p.fair.run(relaying, p.producers.brokers) })
		parts.Go(func() error { return p.producers.run(relaying, p.Scene) })
		if err := v.show(relaying); err != nil {
			return err
		}
		return p.summarize(v.out)
	})
	if err := parts.Wait(); err != nil {
		return err
	}
	return p.compareCounts(ctx, v.out)
}

// startRelay has the relay and its status page run as one of the parts.
func (p *performance) startRelay(ctx context.Context, parts *errgroup.Group) service.Env {
	env := newEnv()
	stop, err := p.relay.HTTP.Serve(ctx, &env)
	parts.Go(func() error {
		if err != nil {
			return err
		}
		defer stop()
		return p.relay.Run(ctx, env)
	})
	return env
}

// keep starts the relay again, until ctx ends.
func (p *performance) keep(ctx context.Context, out io.Writer) error {
	parts, ctx := errgroup.WithContext(ctx)
	env := p.startRelay(ctx, parts)
	parts.Go(func() error { return p.fair.run(ctx, p.producers.brokers) })
	parts.Go(func() error { return p.producers.trickle(ctx) })
	if until(ctx, func() bool { return env.Health.Err() == nil }) == nil {
		fmt.Fprintf(out, "\nIt goes on until Ctrl-C. The status page is at\n\n  http://%[1]s/#token=%[2]s\n\n"+
			"and in another terminal:\n\n"+
			"  export FAIRWAY_RELAY=%[1]s FAIRWAY_ADMIN_TOKEN=%[2]s\n"+
			"  fairwayctl top\n  fairwayctl pause %[3]s\n",
			env.Address, string(p.relay.Admin.Secret), cheap)
	}
	return parts.Wait()
}

func (p *performance) finished() bool {
	for _, t := range thin {
		if p.fair.records(t.name) < t.records {
			return false
		}
	}
	return time.Since(p.producers.thinSent()) >= p.Watch
}
