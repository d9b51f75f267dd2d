# For `promtool test rules`. Each alert fires for the instance "bad" and not for "good".
rule_files: [../../../conf/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: down, after the daemon's own series have gone stale
    interval: 1m
    input_series:
      - {series: 'up{job="j",instance="bad"}', values: 1x4 0x60}
      - {series: 'cputune_connected{job="j",instance="bad"}', values: 1x4 stale}
      - {series: 'up{job="j",instance="good"}', values: 1x4 0 0 1x60}
      - {series: 'cputune_connected{job="j",instance="good"}', values: 1x4 stale _ 1x60}
      - {series: 'up{job="other",instance="bad"}', values: 0x60}
    promql_expr_test:
      - expr: &firing count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 7m
      - expr: *firing
        eval_time: 50m
        exp_samples: [{labels: '{alertname="CputuneDown",instance="bad"}', value: 1}]

  - name: lasting trouble fires, and a blip does not
    interval: 1m
    input_series:
      - {series: 'cputune_connected{instance="bad"}', values: 0x20}
      - {series: 'cputune_connected{instance="good"}', values: 1x17 0x2}
      - {series: 'cputune_strategy_valid{instance="bad"}', values: 0x20}
      - {series: 'cputune_strategy_valid{instance="good"}', values: 1x17 0x2}
      - {series: 'cputune_write_failures_total{instance="bad"}', values: 0+1x20}
      - {series: 'cputune_write_failures_total{instance="good"}', values: 0x11 1x8}
      - {series: 'cputune_conflicts_total{instance="bad",field="quota"}', values: 0+1x20}
      - {series: 'cputune_conflicts_total{instance="good",field="quota"}', values: 0x11 1x8}
      - {series: 'cputune_handler_duration_seconds_count{instance="bad",event="e"}', values: 0+10x20}
      - {series: 'cputune_handler_duration_seconds_bucket{instance="bad",event="e",le="0.5"}', values: 0+9x20}
      - {series: 'cputune_handler_duration_seconds_count{instance="good",event="e"}', values: 1+10x20}
      - {series: 'cputune_handler_duration_seconds_bucket{instance="good",event="e",le="0.5"}', values: 0+10x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="CputuneDisconnected",instance="bad"}', value: 1}
          - {labels: '{alertname="CputuneStrategyInvalid",instance="bad"}', value: 1}
          - {labels: '{alertname="CputuneWritesFailing",instance="bad"}', value: 1}
          - {labels: '{alertname="CputuneConflict",instance="bad"}', value: 1}
          - {labels: '{alertname="CputuneSlowHandler",instance="bad"}', value: 1}

  - name: throttling at the pod level alone, and spent credit
    interval: 1m
    input_series:
      - {series: 'cputune_rule_periods_total{instance="bad",rule="web",level="container"}', values: 0+600x60}
      - {series: 'cputune_rule_throttled_periods_total{instance="bad",rule="web",level="container"}', values: 0x60}
      - {series: 'cputune_rule_periods_total{instance="bad",rule="web",level="pod"}', values: 0+600x60}
      - {series: 'cputune_rule_throttled_periods_total{instance="bad",rule="web",level="pod"}', values: 0+300x60}
      - {series: 'cputune_rule_periods_total{instance="good",rule="web",level="pod"}', values: 0+600x60}
      - {series: 'cputune_rule_throttled_periods_total{instance="good",rule="web",level="pod"}', values: 0+60x60}
      - {series: 'cputune_rule_periods_total{instance="good",rule="idle",level="pod"}', values: 0x60}
      - {series: 'cputune_rule_throttled_periods_total{instance="good",rule="idle",level="pod"}', values: 0x60}
      - {series: 'cputune_rule_periods_total{instance="good",rule="(none)",level="pod"}', values: 0+600x60}
      - {series: 'cputune_rule_throttled_periods_total{instance="good",rule="(none)",level="pod"}', values: 0+600x60}
      - {series: 'cputune_rule_elastic_containers{instance="bad",rule="web",state="credit"}', values: 1x40 0 1x10 0 1x7}
      - {series: 'cputune_rule_elastic_containers{instance="good",rule="web",state="credit"}', values: 0x50 1x9}
    alert_rule_test:
      - alertname: CputuneRuleThrottled
        eval_time: 60m
        exp_alerts:
          - exp_labels: {instance: bad, rule: web, severity: info}
            exp_annotations:
              summary: Containers of rule web on bad are throttled in 50% of their periods.
              description: Kernel burst helps with short spikes only. Use elastic quota, or raise the limit if the average needs it.
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="CputuneRuleThrottled",instance="bad"}', value: 1}
          - {labels: '{alertname="CputuneCreditSpent",instance="bad"}', value: 1}
