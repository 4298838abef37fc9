package usage

import (
	"maps"

	"github.com/prometheus/client_golang/prometheus"
)

const prefix = "calciforge_gateway_"

// metrics are the figures that only Prometheus sees.
type metrics struct {
	InFlight prometheus.Gauge
	Refusals *prometheus.CounterVec // by error code

	durations        *prometheus.HistogramVec
	requests, tokens *prometheus.Desc
}

func newMetrics() *metrics {
	return &metrics{
		InFlight: prometheus.NewGauge(prometheus.GaugeOpts{Name: prefix + "requests_in_flight", Help: "Requests being answered."}),
		Refusals: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "errors_total", Help: "Requests that the gateway answered with an error of its own.",
		}, []string{"code"}),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + "request_seconds", Help: "Time from asking a provider to the end of its answer.",
			Buckets: prometheus.ExponentialBuckets(0.05, 2, 14),
		}, []string{"provider"}),
		requests: prometheus.NewDesc(prefix+"requests_total", "Requests sent to providers.", []string{"caller", "model", "provider", "outcome"}, nil),
		tokens:   prometheus.NewDesc(prefix+"tokens_total", "Tokens used. Cached tokens are part of input.", []string{"caller", "model", "provider", "kind"}, nil),
	}
}

// Describe implements prometheus.Collector.
func (m *Meter) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(m, out) }

// Collect implements prometheus.Collector.
func (m *Meter) Collect(out chan<- prometheus.Metric) {
	m.InFlight.Collect(out)
	m.Refusals.Collect(out)
	m.durations.Collect(out)
	m.mu.Lock()
	totals := maps.Clone(m.totals)
	m.mu.Unlock()
	for key, c := range totals {
		count := func(desc *prometheus.Desc, label string, value int64) {
			out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), key.Caller, key.Model, key.Provider, label)
		}
		count(m.requests, "ok", c.Requests-c.Failed)
		count(m.requests, "failed", c.Failed)
		count(m.tokens, "input", c.Input)
		count(m.tokens, "cached", c.Cached)
		count(m.tokens, "output", c.Output)
	}
}
