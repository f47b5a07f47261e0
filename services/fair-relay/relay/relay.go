// Package relay is the fair relay: it reads far ahead in topics that many producers share, keeps
// the backlog per producer, and feeds target topics fairly, at the pace of their consumers.
package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/fairway/fairway/pkg/extract"
	"github.com/fairway/fairway/pkg/kafka"
	"github.com/fairway/fairway/pkg/runtime/pipeline"
	"github.com/fairway/fairway/pkg/service"
	"github.com/fairway/fairway/pkg/survey"
	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	storagev1 "github.com/fairway/fairway/proto/fairway/storage/v1"
	"github.com/fairway/fairway/services/fair-relay/internal/admin"
	"github.com/fairway/fairway/services/fair-relay/internal/control"
	"github.com/fairway/fairway/services/fair-relay/internal/core"
	"github.com/fairway/fairway/services/fair-relay/internal/driver"
	"github.com/fairway/fairway/services/fair-relay/internal/history"
	"github.com/fairway/fairway/services/fair-relay/internal/metrics"
	"github.com/fairway/fairway/services/fair-relay/internal/pacer"
	"github.com/fairway/fairway/services/fair-relay/internal/rules"
	"github.com/fairway/fairway/services/fair-relay/internal/scheduler"
	"github.com/fairway/fairway/services/fair-relay/internal/snapshot"
	"github.com/fairway/fairway/services/fair-relay/internal/spool"
	"github.com/fairway/fairway/services/fair-relay/internal/timing"
)

// Run relays until ctx ends. The config must have passed its Check.
func (c *Config) Run(ctx context.Context, env service.Env) error {
	store, err := spool.OpenStoreOn(env.Disk, c.Spool.Dir, int64(c.Spool.MaxBytes))
	if err != nil {
		return fmt.Errorf("spool.dir: %w", err)
	}
	defer store.Close()
	bucket, err := c.openBucket(ctx, env)
	if err != nil {
		return err
	}

	log := c.controlLog(env)
	parts, ctx := errgroup.WithContext(ctx)
	catalog := c.topics()
	d := driver.New(ctx, driver.Config{
		Core: c.core(), CostHeader: c.Scheduler.CostHeader, Headers: c.Target.headers(),
		Naming:       func(p pipeline.Pipeline) driver.Naming { return c.naming(catalog, p) },
		Times:        timing.Headers{NotBefore: c.Scheduler.NotBeforeHeader, Deadline: c.Scheduler.DeadlineHeader},
		MaxProducers: c.Scheduler.MaxProducers, MaxKeys: c.Scheduler.MaxKeys,
		Env: env, Cluster: log.Cluster, Control: log, Store: store, Bucket: bucket,
		Metrics: metrics.New(c.Metrics.Producers, store),
	})
	d.Metrics.Register(env.Metrics, d)
	extract.ReportUnreadable(env, d.HasUnreadable)
	log.Replica = d
	replica := pipeline.Replica{
		Selection: log.Pipelines, Cluster: log.Cluster, Prefix: log.Source.Prefix(), Compression: c.Target.Compression,
		Open: d.Open,
	}
	if bucket != nil {
		replica.StopTime = c.S3.StopTimeout
	}
	keeper := &history.Keeper{Topic: history.NewTopic(log), Control: log, Replica: d}
	api := &admin.Server{
		Cluster: log.Cluster, OwnTopic: catalog.isOwn, Token: c.Admin.Token, Control: log, Driver: d,
		History: keeper.Topic,
		SurveyKeys: func(ctx context.Context, client *kafka.Client, p pipeline.Pipeline) (survey.Keys, error) {
			if naming := c.naming(catalog, p); naming.KeyOrder {
				return surveyKeys(ctx, client, p, naming)
			}
			return survey.Keys{}, nil
		},
	}
	api.Serve(env)

	parts.Go(func() error { d.Run(ctx); return nil })
	parts.Go(func() error { keeper.Run(ctx); return nil })
	parts.Go(func() error { return log.Run(ctx) })
	parts.Go(func() error { return replica.Run(ctx, env) })
	return parts.Wait()
}

func (c *Config) naming(catalog catalog, p pipeline.Pipeline) driver.Naming {
	producer := catalog.of(p.Source).producer
	return driver.Naming{
		Producer: producer, Schemas: extract.NewSchemas(c.Registry, p.Source.Topic),
		KeyOrder: c.Scheduler.KeyOrder && !producer.FollowsFromKey(),
	}
}

func (c *Config) core() core.Config {
	s, t := c.Scheduler, c.Target
	return core.Config{
		Groups: c.groups(), Unit: s.unit(),
		Scheduler: scheduler.Config{
			Records: s.PageRecords, Bytes: s.turnBytes(), MinShare: s.MinShare, HalfLife: s.HalfLife,
		},
		Pacer: pacer.Config{QueueDelay: t.QueueDelay.Seconds(), MaxWindow: t.MaxWindow, MaxLag: t.MaxLag},
	}
}

func (c *Config) controlLog(env service.Env) *control.Log {
	pipelines, cluster := c.Selection()
	cluster.Dial = env.Dial
	host, port, _ := net.SplitHostPort(env.Address)
	if net.ParseIP(host).IsUnspecified() {
		host, _ = os.Hostname() // if that fails, the other replicas say that they can't reach this one
	}
	log := &control.Log{
		Cluster: cluster, Source: c.Source.own(), Pipelines: pipelines, Env: env,
		Separator: c.Scheduler.TenantSeparator,
		Self: &storagev1.Heartbeat{
			Id: uuid.NewString(), Address: net.JoinHostPort(cmp.Or(c.Admin.AdvertiseHost, host), port),
			Version: service.Version(),
		},
	}
	for _, rule := range c.Rules {
		log.FileRules = append(log.FileRules, &relayv1.RuleEntry{Rule: rule.Rule(), Origin: rules.File})
	}
	return log
}

// openBucket refuses wrong settings, but lets the relay start during an outage. Without S3, it returns nil.
func (c *Config) openBucket(ctx context.Context, env service.Env) (*snapshot.Bucket, error) {
	bucket, err := snapshot.NewBucket(c.S3, env.Metrics)
	if bucket == nil || err != nil {
		return nil, err
	}
	bucket.Transport.DialContext = env.Dial
	if err := bucket.Check(ctx, c.Source.own().Prefix()); errors.Is(err, snapshot.ErrRefused) {
		return nil, err
	} else if err != nil && ctx.Err() == nil {
		env.Log.Warn().Msgf("starting though S3 can't be reached: %v", err)
	}
	return bucket, nil
}

func (c *Config) uncompacted(producer extract.Field) string {
	if c.Scheduler.KeyOrder || producer.FollowsFromKey() || c.Target.AllowCompacted {
		return ""
	}
	return "but scheduler.keyOrder is off, so a key's older value could win; " +
		"turn it on, or set target.allowCompacted if no two producers write the same key"
}
