# Example alert rules for Prometheus. Name this file under `rule_files`, and call the scrape job so101d.
groups:
  - name: so101d
    rules:
      - alert: So101dDown
        expr: up{job="so101d"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Check the service, and the token."

      - alert: So101dNotTicking
        expr: rate(so101d_ticks_total[1m]) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no arm, or its control process has stopped. See `so101d status`."

      - alert: So101dFault
        expr: so101d_mode{mode="fault"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} holds in a fault. `so101d status` gives the cause and the remedy."

      - alert: So101dOverruns
        expr: rate(so101d_overruns_total[5m]) / rate(so101d_ticks_total[5m]) > 0.001
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} ends {{ $value | humanizePercentage }} of its ticks late. Run `so101d report`."

      - alert: So101dPolicyMisses
        expr: rate(so101d_policy_misses_total[5m]) / rate(so101d_ticks_total[5m]) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The policy on {{ $labels.instance }} is often too late. Have it return longer chunks."

      - alert: So101dBusErrors
        expr: sum without (kind) (rate(so101d_bus_errors_total[5m])) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Replies from {{ $labels.joint }} on {{ $labels.instance }} keep failing. Check its cable."

      - alert: So101dServoWarm
        expr: so101d_servo_temperature_celsius >= 55
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.joint }} on {{ $labels.instance }} is at {{ $value }} °C. Lighten its load."

      - alert: So101dCameraDown
        expr: so101d_camera_up == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Camera {{ $labels.camera }} on {{ $labels.instance }} delivers no frames. Check its cable."

      - alert: So101dDiskLow
        expr: so101d_recording_free_bytes < 5e9
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is recording with {{ $value | humanize }}B free. Make room."
