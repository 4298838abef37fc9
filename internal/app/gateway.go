package app

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/calciforge/calciforge/gateway"
	"github.com/calciforge/calciforge/router"
)

// models is the gateway as !model uses it.
type models struct{ *gateway.Gateway }

// Select lets any name through to the agent when the config lists no models to choose from.
func (m models) Select(ctx context.Context, name string) (string, error) {
	model, err := m.Gateway.Select(ctx, name)
	if errors.Is(err, gateway.ErrUnknownModel) && len(m.Choices()) == 0 {
		return name, nil
	}
	return model, err
}

var (
	turnsEnded  = prometheus.NewDesc("calciforge_router_turns_total", "Turns that have ended.", []string{"outcome"}, nil)
	turnSeconds = prometheus.NewDesc("calciforge_router_turn_seconds_total", "Time from message to outcome, summed over ended turns.", nil, nil)
	turnsOpen   = prometheus.NewDesc("calciforge_router_turns", "Turns that have not ended.", []string{"state"}, nil)
	outbox      = prometheus.NewDesc("calciforge_router_outbox_messages", "Messages waiting to be delivered.", nil, nil)
	channelUp   = prometheus.NewDesc("calciforge_router_channel_up", "Whether a channel is free of faults.", []string{"channel"}, nil)
)

// routerMetrics shows the router in the gateway's /metrics.
type routerMetrics struct{ router *router.Router }

func (routerMetrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{turnsEnded, turnSeconds, turnsOpen, outbox, channelUp} {
		out <- desc
	}
}

func (m routerMetrics) Collect(out chan<- prometheus.Metric) {
	status := m.router.Status()
	for outcome, count := range status.Ended {
		out <- prometheus.MustNewConstMetric(turnsEnded, prometheus.CounterValue, float64(count), string(outcome))
	}
	out <- prometheus.MustNewConstMetric(turnSeconds, prometheus.CounterValue, status.TurnTime.Seconds())
	out <- prometheus.MustNewConstMetric(turnsOpen, prometheus.GaugeValue, float64(status.Running), "running")
	out <- prometheus.MustNewConstMetric(turnsOpen, prometheus.GaugeValue, float64(status.Queued), "queued")
	out <- prometheus.MustNewConstMetric(outbox, prometheus.GaugeValue, float64(status.Owed))
	for channel, fault := range status.ChannelFaults {
		up := 1.0
		if fault != nil {
			up = 0
		}
		out <- prometheus.MustNewConstMetric(channelUp, prometheus.GaugeValue, up, channel)
	}
}
