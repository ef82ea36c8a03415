# The thresholds suit chains whose blocks take seconds. One Prometheus job is one cluster.
groups:
  - name: dispatcher
    rules:
      # This comes before its members' backlogs are old, and is then the one page for them all. A shard with no owner has its own.
      - alert: DispatcherGroupBlocked
        expr: max by (chain, group) (dispatcher_group_blocked{reason="members"} unless on (job) sum by (job, shard) (dispatcher_shard_owned) == 0) > 0
        for: 3m
        labels: {severity: page}
        annotations:
          summary: "Group {{ $labels.group }} on chain {{ $labels.chain }} can give work to no member"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#members"
      - alert: DispatcherBacklogOld
        expr: |
          max by (chain, sender) (dispatcher_oldest_pending_age_seconds{sender!="wallets"}) > 300
          unless on (chain, sender) (dispatcher_group_member and on (chain, group) ALERTS{alertname="DispatcherGroupBlocked", alertstate="firing"})
        labels: {severity: page}
        annotations:
          summary: "Sender {{ $labels.sender }} on chain {{ $labels.chain }} has had a transaction waiting for {{ $value | humanizeDuration }}"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#old-backlog"
      - alert: DispatcherSenderBlocked
        expr: max by (chain, sender, reason) (dispatcher_blocked{sender!="wallets"}) > 0
        for: 2m
        labels: {severity: ticket}
        annotations:
          summary: "Sender {{ $labels.sender }} on chain {{ $labels.chain }} is blocked: {{ $labels.reason }}"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#{{ $labels.reason }}"
      - alert: DispatcherGroupPaused
        expr: max by (chain, group) (dispatcher_group_blocked{reason="paused"}) > 0
        for: 2m
        labels: {severity: ticket}
        annotations:
          summary: "Group {{ $labels.group }} on chain {{ $labels.chain }} is paused"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#paused"
      # At most half are left. With none, the group is blocked.
      - alert: DispatcherGroupShortOfMembers
        expr: (max by (chain, group) (dispatcher_group_usable_members) > 0) <= count by (chain, group) (max by (chain, group, sender) (dispatcher_group_member)) / 2
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "Group {{ $labels.group }} on chain {{ $labels.chain }} is down to {{ $value }} of its members"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#few-members"
      # The rollback behind it has paged already, if anything was paid.
      - alert: DispatcherOperationsLost
        expr: max by (chain, group) (dispatcher_group_lost_operations) > 0
        labels: {severity: ticket}
        annotations:
          summary: "Group {{ $labels.group }} on chain {{ $labels.chain }} has {{ $value }} operations that a member's store has lost"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#lost-operations"
      # A sender that is only waiting for its funder. A top-up is on its way until it is final, and the next cannot begin before.
      - record: dispatcher:topping_up
        expr: max by (chain, sender) (dispatcher_top_up_wei > 0 unless dispatcher_top_up_failing_seconds > 0)
      # Work that waits for predecessors is never held. A top-up excuses held work for an hour, and a jam has its own alert.
      - alert: DispatcherWorkHeld
        expr: |
          max by (chain, sender) (dispatcher_held_age_seconds) > 600
          unless on (chain, sender) (dispatcher_held_age_seconds < 3600 and on (chain, sender) dispatcher:topping_up)
          unless on (chain, sender) (dispatcher_blocked > 0 or dispatcher_oldest_pending_age_seconds > 300)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "Sender {{ $labels.sender }} on chain {{ $labels.chain }} has refused work a nonce for {{ $value | humanizeDuration }}"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#held-work"
      - alert: DispatcherGroupWorkHeld
        expr: |
          max by (chain, group) (dispatcher_group_held_age_seconds) > 600
          unless on (chain, group) (dispatcher_group_held_age_seconds < 3600 and on (chain, group) (dispatcher_group_member and on (chain, sender) dispatcher:topping_up))
          unless on (chain, group) (dispatcher_group_blocked > 0 or (dispatcher_group_member and on (chain, sender) dispatcher_oldest_pending_age_seconds > 300))
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "Group {{ $labels.group }} on chain {{ $labels.chain }} has had work that no member takes for {{ $value | humanizeDuration }}"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#held-work"
      # One for each funder, however many senders it fails.
      - alert: DispatcherTopUpFailing
        expr: max by (chain, funder) (dispatcher_top_up_failing_seconds) > 300
        labels: {severity: ticket}
        annotations:
          summary: "Top-ups from {{ $labels.funder }} on chain {{ $labels.chain }} have failed for {{ $value | humanizeDuration }}"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#top-up-failing"
      - alert: DispatcherFinalityLate
        expr: max by (chain, sender) (dispatcher_oldest_unfinalized_age_seconds{sender!="wallets"} - dispatcher_oldest_pending_age_seconds) > 3600
        labels: {severity: ticket}
        annotations:
          summary: "Sender {{ $labels.sender }} on chain {{ $labels.chain }} has an included transaction that does not become final"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#late-finality"
      - alert: DispatcherKeyUsedElsewhere
        expr: increase(max by (chain, sender) (dispatcher_outside_nonces_total)[15m:1m]) > 0
        labels: {severity: page}
        annotations:
          summary: "Sender {{ $labels.sender }} on chain {{ $labels.chain }} had nonces taken by another user of its key"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#key-used-elsewhere"
      - alert: DispatcherUnknownNonces
        expr: max by (chain, sender) (dispatcher_unknown_nonces) > 0
        labels: {severity: page}
        annotations:
          summary: "Sender {{ $labels.sender }} on chain {{ $labels.chain }} is paused: the chain shows {{ $value }} of its nonces that the store does not know"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#unknown-nonces"
      # A balance is low if little is left beside the backlog, or if it would last less than a day at the pace of the last six hours.
      # A sender with a funder is meant to run low, so its funder's balance stands for it.
      - alert: DispatcherBalanceLow
        expr: |
          (
            max by (chain, sender) (dispatcher_balance_wei) <= 1.25 * max by (chain, sender) (dispatcher_needed_wei)
            or max by (chain, sender) (dispatcher_balance_wei) < 4 * (max by (chain, sender) (max_over_time(dispatcher_balance_wei[6h])) - max by (chain, sender) (dispatcher_balance_wei))
          ) unless on (chain, sender) dispatcher_top_up_wei
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "Sender {{ $labels.sender }} on chain {{ $labels.chain }} is running out of funds"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#balance-low"
      - alert: DispatcherShardUnowned
        expr: sum by (job, shard) (dispatcher_shard_owned) == 0
        for: 30s
        labels: {severity: page}
        annotations:
          summary: "No member can commit to shard {{ $labels.shard }}"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#storage"
      - alert: DispatcherMemberDown
        expr: up{job="dispatcher"} == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#member-down"
      - alert: DispatcherMembersDiffer
        expr: max by (job) (dispatcher_members_differing) > 0
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "The members have had different configurations for half an hour"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#members-differ"
      - alert: DispatcherStoreNearlyFull
        expr: max by (job) (dispatcher_retained_operations / dispatcher_max_retained_operations) > 0.8
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "The store holds {{ $value | humanizePercentage }} of max_retained"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#store-nearly-full"
      - alert: DispatcherPoolBypassed
        expr: sum by (chain) (increase(dispatcher_pool_fallbacks_total[5m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: "Wallet transactions on chain {{ $labels.chain }} were relayed unrecorded"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#storage"
      - alert: DispatcherProviderDown
        expr: min by (chain, provider) (dispatcher_provider_up) == 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.provider }} fails or lags on chain {{ $labels.chain }}"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#provider"
      - alert: DispatcherMirrorLagging
        expr: max by (chain) (dispatcher_mirror_lag_seconds) > 60
        for: 2m
        labels: {severity: ticket}
        annotations:
          summary: "The mirror of chain {{ $labels.chain }} is {{ $value | humanizeDuration }} behind"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#provider"
      - alert: DispatcherPayerLow
        expr: min by (chain) (dispatcher_payer_balance_wei) / 1e18 < 10
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "The payer on chain {{ $labels.chain }} has {{ $value | humanize }} hbar"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#payer_funds"
      - alert: DispatcherReloadFailed
        expr: dispatcher_reload_failed == 1
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} refused its new configuration, and runs on the old one"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#reload-failed"
      - alert: DispatcherWebhookLagging
        expr: max by (caller, webhook) (dispatcher_webhook_lag_seconds) > 300
        labels: {severity: ticket}
        annotations:
          summary: "Webhook {{ $labels.webhook }} of {{ $labels.caller }} has had an event waiting for {{ $value | humanizeDuration }}"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#webhook-lagging"
      # The minute bridges the scrapes that miss a stream while it passes from one member to another.
      - alert: DispatcherStreamLagging
        expr: max by (caller) (max_over_time(dispatcher_stream_lag_seconds[1m])) > 300
        labels: {severity: ticket}
        annotations:
          summary: "The event stream of {{ $labels.caller }} has had an event waiting for {{ $value | humanizeDuration }}"
          runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#stream-lagging"
