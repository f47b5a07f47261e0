package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fairway/fairway/pkg/extract"
	"github.com/fairway/fairway/services/fair-relay/internal/figures"
)

func tenantGauge(name, help string) *prometheus.Desc {
	return gauge("tenant_"+name, help, "kind", "tenant")
}

var (
	tenantRecords = tenantGauge("backlog_records", "Records waiting, for the largest tenants and for the rest.")
	tenantAge     = tenantGauge("oldest_record_age_seconds", "Time since that tenant's oldest waiting record was read.")
	tenantIn      = tenantGauge("in_rate", "Its records a second that have lately been read.")
	tenantOut     = tenantGauge("out_rate", "Its records a second that have lately been released.")
	tenantLoad    = tenantGauge("load", "The consumers' seconds a second that go to its records.")
	tenantWait    = tenantGauge("wait_seconds", "The longest wait of its records in the last few seconds.")
)

// collectTenants emits nothing unless a separator or a rule makes tenants.
func (m *Metrics) collectTenants(emit emitter) {
	largest, rest := m.replica.TenantStatuses(m.Producers)
	for _, tenant := range largest {
		collectTenant(emit, kindOf(tenant.Name), tenant)
	}
	if rest != nil {
		collectTenant(emit, "rest", *rest)
	}
}

func collectTenant(emit emitter, kind string, t figures.TenantStatus) {
	name := extract.Printable(t.Name)
	emit(tenantRecords, float64(t.Backlog), kind, name)
	emit(tenantAge, t.Oldest, kind, name)
	emit(tenantIn, t.In, kind, name)
	emit(tenantOut, t.Out, kind, name)
	emit(tenantLoad, t.Load, kind, name)
	emit(tenantWait, t.Wait, kind, name)
}
