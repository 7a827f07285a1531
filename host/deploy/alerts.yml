# Example alert rules for Prometheus, which should scrape the host's /metrics as the job "modeswarm".
groups:
  - name: modeswarm
    rules:
      - alert: MachineInAlarm
        expr: modeswarm_device_alarm == 1
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.group }} is in alarm"
      - alert: DeviceOffline
        expr: modeswarm_device_online == 0
        for: 10m
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.group }} is offline"
      - alert: DeviceSilent
        # A running device sends a snapshot or its journal at least once an hour.
        expr: time() - (modeswarm_device_last_seen_seconds > 0) > 3 * 3600 and modeswarm_device_online == 1
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.group }} has sent nothing for three hours"
      - alert: MachineNotJudged
        # Its sensor is silent or frozen, its lines are refused, or its channels have changed.
        expr: modeswarm_device_judged == 0
        for: 5m
        annotations:
          summary: "The readings of {{ $labels.device }} of {{ $labels.group }} cannot be judged"
      - alert: HostCutOff
        expr: modeswarm_broker_connected == 0 or up{job="modeswarm"} == 0
        for: 5m
        annotations:
          summary: The host is down, or cannot reach its broker
