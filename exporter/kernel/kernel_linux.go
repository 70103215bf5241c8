package kernel

import "log/slog"

func startProbes(ports []uint16, socketWait bool, log *slog.Logger) (map[string]probe, error) {
	probes := map[string]probe{"accept_queue": newAcceptQueues(ports, log)}
	if socketWait {
		p, err := attachSocketWait(ports)
		if err != nil {
			log.Warn("Socket wait is not measured; everything else is served", "err", err)
		}
		probes["socket_wait"] = p
	}
	return probes, nil
}
