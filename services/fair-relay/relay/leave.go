package relay

import (
	"context"

	"github.com/fairway/fairway/pkg/service"
	"github.com/fairway/fairway/services/fair-relay/internal/control"
	"github.com/fairway/fairway/services/fair-relay/internal/leave"
)

// An Operator is whoever has asked to leave at once.
type Operator = leave.Operator

// LeaveAtOnce moves the consumer groups back to the source, whether or not a replica is running.
// The config must have passed its Check.
func (c *Config) LeaveAtOnce(ctx context.Context, env service.Env, operator Operator) (leave.Outcome, error) {
	p := c.pipeline()
	p.Cluster.Dial = env.Dial
	return leave.AtOnce(ctx, p, &control.Log{Cluster: p.Cluster, Source: c.Source, Env: env}, operator)
}
