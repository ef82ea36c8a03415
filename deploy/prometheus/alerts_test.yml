# For `promtool test rules`. Each alert is checked just before it should fire, and when it should.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'dispatcher_oldest_pending_age_seconds{chain="1", sender="0xA"}', values: '0+60x10 0x30'}
      - {series: 'dispatcher_oldest_pending_age_seconds{chain="1", sender="wallets"}', values: '9000x40'}
    alert_rule_test:
      - {alertname: DispatcherBacklogOld, eval_time: 5m}
      - alertname: DispatcherBacklogOld
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: page, chain: "1", sender: "0xA"}
            exp_annotations:
              summary: "Sender 0xA on chain 1 has had a transaction waiting for 6m 0s"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#old-backlog"
  - interval: 1m
    input_series:
      - {series: 'dispatcher_blocked{chain="1", sender="0xA", reason="fee_ceiling"}', values: '1x10'}
    alert_rule_test:
      - {alertname: DispatcherSenderBlocked, eval_time: 1m}
      - alertname: DispatcherSenderBlocked
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: ticket, chain: "1", sender: "0xA", reason: fee_ceiling}
            exp_annotations:
              summary: "Sender 0xA on chain 1 is blocked: fee_ceiling"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#fee_ceiling"
  - interval: 1m
    input_series:
      - {series: 'dispatcher_oldest_unfinalized_age_seconds{chain="1", sender="0xA"}', values: '3500+60x10'}
      - {series: 'dispatcher_oldest_pending_age_seconds{chain="1", sender="0xA"}', values: '0x10'}
    alert_rule_test:
      - {alertname: DispatcherFinalityLate, eval_time: 1m}
      - alertname: DispatcherFinalityLate
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: ticket, chain: "1", sender: "0xA"}
            exp_annotations:
              summary: "Sender 0xA on chain 1 has an included transaction that does not become final"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#late-finality"
  - interval: 1m
    input_series:
      - {series: 'dispatcher_outside_nonces_total{chain="1", sender="0xA", instance="a"}', values: '7x3 stale'}
      - {series: 'dispatcher_outside_nonces_total{chain="1", sender="0xA", instance="b"}', values: '_x4 7x3 8x5'}
    alert_rule_test:
      - {alertname: DispatcherKeyUsedElsewhere, eval_time: 7m}
      - alertname: DispatcherKeyUsedElsewhere
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: page, chain: "1", sender: "0xA"}
            exp_annotations:
              summary: "Sender 0xA on chain 1 had nonces taken by another user of its key"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#key-used-elsewhere"
  - interval: 1m
    input_series:
      - {series: 'dispatcher_shard_owned{job="dispatcher", instance="a", shard="3"}', values: '1 1 0x8'}
      - {series: 'dispatcher_shard_owned{job="dispatcher", instance="b", shard="3"}', values: '0 0 1 1 1 0x5'}
    alert_rule_test:
      - {alertname: DispatcherShardUnowned, eval_time: 4m}
      - alertname: DispatcherShardUnowned
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: page, job: dispatcher, shard: "3"}
            exp_annotations:
              summary: "No member can commit to shard 3"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#storage"
  - interval: 1m
    input_series:
      - {series: 'up{job="dispatcher", instance="a"}', values: '1 0x5'}
    alert_rule_test:
      - {alertname: DispatcherMemberDown, eval_time: 1m}
      - alertname: DispatcherMemberDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: page, job: dispatcher, instance: a}
            exp_annotations:
              summary: "a does not answer scrapes"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#member-down"
  - interval: 1m
    input_series:
      - {series: 'dispatcher_members_differing{job="dispatcher"}', values: '1x40'}
    alert_rule_test:
      - {alertname: DispatcherMembersDiffer, eval_time: 29m}
      - alertname: DispatcherMembersDiffer
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: ticket, job: dispatcher}
            exp_annotations:
              summary: "The members have had different configurations for half an hour"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#members-differ"
  - interval: 1m
    input_series:
      - {series: 'dispatcher_retained_operations{job="dispatcher"}', values: '80x5 90x10'}
      - {series: 'dispatcher_max_retained_operations{job="dispatcher"}', values: '100x15'}
    alert_rule_test:
      - {alertname: DispatcherStoreNearlyFull, eval_time: 10m}
      - alertname: DispatcherStoreNearlyFull
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: ticket, job: dispatcher}
            exp_annotations:
              summary: "The store holds 90% of max_retained"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#store-nearly-full"
  - interval: 1m
    input_series:
      - {series: 'dispatcher_pool_fallbacks_total{chain="1"}', values: '0 0 0 1 1'}
    alert_rule_test:
      - {alertname: DispatcherPoolBypassed, eval_time: 2m}
      - alertname: DispatcherPoolBypassed
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: ticket, chain: "1"}
            exp_annotations:
              summary: "Wallet transactions on chain 1 were relayed unrecorded"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#storage"
  - interval: 1m
    input_series:
      - {series: 'dispatcher_provider_up{chain="1", provider="node"}', values: '0x10'}
    alert_rule_test:
      - {alertname: DispatcherProviderDown, eval_time: 4m}
      - alertname: DispatcherProviderDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: ticket, chain: "1", provider: node}
            exp_annotations:
              summary: "node fails or lags on chain 1"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#provider"
  - interval: 1m
    input_series:
      - {series: 'dispatcher_mirror_lag_seconds{chain="295"}', values: '5 120x10'}
    alert_rule_test:
      - {alertname: DispatcherMirrorLagging, eval_time: 2m}
      - alertname: DispatcherMirrorLagging
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: ticket, chain: "295"}
            exp_annotations:
              summary: "The mirror of chain 295 is 2m 0s behind"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#provider"
  - interval: 1m
    input_series:
      - {series: 'dispatcher_payer_balance_wei{chain="295"}', values: '2e19 5e18x10'}
    alert_rule_test:
      - {alertname: DispatcherPayerLow, eval_time: 5m}
      - alertname: DispatcherPayerLow
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: ticket, chain: "295"}
            exp_annotations:
              summary: "The payer on chain 295 has 5 hbar"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#payer_funds"
  - interval: 1m
    input_series:
      - {series: 'dispatcher_reload_failed{instance="a"}', values: '0 1'}
    alert_rule_test:
      - {alertname: DispatcherReloadFailed, eval_time: 0m}
      - alertname: DispatcherReloadFailed
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: ticket, instance: a}
            exp_annotations:
              summary: "a refused its new configuration, and runs on the old one"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#reload-failed"
  - interval: 1m
    input_series:
      - {series: 'dispatcher_unknown_nonces{chain="1", sender="0xA"}', values: '0 0 3 3'}
    alert_rule_test:
      - {alertname: DispatcherUnknownNonces, eval_time: 1m}
      - alertname: DispatcherUnknownNonces
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: page, chain: "1", sender: "0xA"}
            exp_annotations:
              summary: "Sender 0xA on chain 1 is paused: the chain shows 3 of its nonces that the store does not know"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#unknown-nonces"
  - interval: 1m
    input_series:
      - {series: 'dispatcher_balance_wei{chain="1", sender="0xA"}', values: '100x20'}
      - {series: 'dispatcher_needed_wei{chain="1", sender="0xA"}', values: '79x4 80x15'}
      - {series: 'dispatcher_balance_wei{chain="1", sender="0xB"}', values: '100 81x3 79x15'}
      - {series: 'dispatcher_needed_wei{chain="1", sender="0xB"}', values: '0x20'}
      - {series: 'dispatcher_balance_wei{chain="1", sender="0xRefilled"}', values: '100 30x19'}
      - {series: 'dispatcher_top_up_wei{chain="1", sender="0xRefilled", funder="0xA"}', values: '0x20'}
    alert_rule_test:
      - {alertname: DispatcherBalanceLow, eval_time: 9m}
      - alertname: DispatcherBalanceLow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: ticket, chain: "1", sender: "0xA"}
            exp_annotations:
              summary: "Sender 0xA on chain 1 is running out of funds"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#balance-low"
          - exp_labels: {severity: ticket, chain: "1", sender: "0xB"}
            exp_annotations:
              summary: "Sender 0xB on chain 1 is running out of funds"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#balance-low"
  - interval: 1m
    input_series:
      - {series: 'dispatcher_webhook_lag_seconds{instance="a", caller="shop", webhook="app"}', values: '0+60x6 0'}
      - {series: 'dispatcher_webhook_lag_seconds{instance="b", caller="shop", webhook="app"}', values: '0+60x6 0'}
      - {series: 'dispatcher_stream_lag_seconds{instance="a", caller="shop"}', values: '0+60x6 0 0'}
    alert_rule_test:
      - {alertname: DispatcherWebhookLagging, eval_time: 5m}
      - {alertname: DispatcherStreamLagging, eval_time: 5m}
      - alertname: DispatcherWebhookLagging
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: ticket, caller: shop, webhook: app}
            exp_annotations:
              summary: "Webhook app of shop has had an event waiting for 6m 0s"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#webhook-lagging"
      - alertname: DispatcherStreamLagging
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: ticket, caller: shop}
            exp_annotations:
              summary: "The event stream of shop has had an event waiting for 6m 0s"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#stream-lagging"
      - {alertname: DispatcherWebhookLagging, eval_time: 7m}
      - {alertname: DispatcherStreamLagging, eval_time: 8m}
  # A blocked group is one page. Its members page again once it can move, and other senders all along.
  - interval: 1m
    input_series:
      - {series: 'dispatcher_group_blocked{chain="1", group="hot", reason="members"}', values: '1x14 0x5'}
      - {series: 'dispatcher_group_member{chain="1", group="hot", sender="0xA"}', values: '1x70'}
      - {series: 'dispatcher_group_member{chain="1", group="hot", sender="0xB"}', values: '1x70'}
      - {series: 'dispatcher_group_held_age_seconds{chain="1", group="hot"}', values: '0+60x20'}
      - {series: 'dispatcher_oldest_pending_age_seconds{chain="1", sender="0xA"}', values: '0+60x20'}
      - {series: 'dispatcher_oldest_pending_age_seconds{chain="1", sender="0xB"}', values: '0+60x14 0x5'}
      - {series: 'dispatcher_oldest_pending_age_seconds{chain="1", sender="0xC"}', values: '0+60x14 0x5'}
    alert_rule_test:
      - {alertname: DispatcherGroupBlocked, eval_time: 2m}
      - alertname: DispatcherGroupBlocked
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: page, chain: "1", group: hot}
            exp_annotations:
              summary: "Group hot on chain 1 can give work to no member"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#members"
      - alertname: DispatcherBacklogOld
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: page, chain: "1", sender: "0xC"}
            exp_annotations:
              summary: "Sender 0xC on chain 1 has had a transaction waiting for 6m 0s"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#old-backlog"
      - {alertname: DispatcherGroupWorkHeld, eval_time: 14m}
      - alertname: DispatcherBacklogOld
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: page, chain: "1", sender: "0xA"}
            exp_annotations:
              summary: "Sender 0xA on chain 1 has had a transaction waiting for 15m 0s"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#old-backlog"
      - {alertname: DispatcherGroupWorkHeld, eval_time: 19m}
  # Neither a pause nor an outage of the store pages for a group.
  - interval: 1m
    input_series:
      - {series: 'dispatcher_group_blocked{chain="1", group="hot", job="dispatcher", reason="members"}', values: '1x15'}
      - {series: 'dispatcher_shard_owned{job="dispatcher", shard="3"}', values: '0x15'}
      - {series: 'dispatcher_group_blocked{chain="1", group="cold", reason="paused"}', values: '1x15'}
      - {series: 'dispatcher_group_held_age_seconds{chain="1", group="cold"}', values: '0+60x15'}
    alert_rule_test:
      - {alertname: DispatcherGroupBlocked, eval_time: 15m}
      - {alertname: DispatcherGroupWorkHeld, eval_time: 15m}
      - {alertname: DispatcherGroupPaused, eval_time: 1m}
      - alertname: DispatcherGroupPaused
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: ticket, chain: "1", group: cold}
            exp_annotations:
              summary: "Group cold on chain 1 is paused"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#paused"
  # A group of four loses its members, and then an operation.
  - interval: 1m
    input_series:
      - {series: 'dispatcher_group_member{chain="1", group="hot", sender="0xA"}', values: '1x70'}
      - {series: 'dispatcher_group_member{chain="1", group="hot", sender="0xB"}', values: '1x70'}
      - {series: 'dispatcher_group_member{chain="1", group="hot", sender="0xC"}', values: '1x70'}
      - {series: 'dispatcher_group_member{chain="1", group="hot", sender="0xD"}', values: '1x70'}
      - {series: 'dispatcher_group_usable_members{chain="1", group="hot"}', values: '3x10 2x10 0x15'}
      - {series: 'dispatcher_group_lost_operations{chain="1", group="hot"}', values: '0x29 2x5'}
    alert_rule_test:
      - {alertname: DispatcherGroupShortOfMembers, eval_time: 20m}
      - alertname: DispatcherGroupShortOfMembers
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: ticket, chain: "1", group: hot}
            exp_annotations:
              summary: "Group hot on chain 1 is down to 2 of its members"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#few-members"
      - {alertname: DispatcherGroupShortOfMembers, eval_time: 35m}
      - {alertname: DispatcherOperationsLost, eval_time: 29m}
      - alertname: DispatcherOperationsLost
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: ticket, chain: "1", group: hot}
            exp_annotations:
              summary: "Group hot on chain 1 has 2 operations that a member's store has lost"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#lost-operations"
  # Held work pages, unless it has a top-up on its way or a jam ahead of it. Work that only waits never does.
  - interval: 1m
    input_series:
      - {series: 'dispatcher_oldest_waiting_age_seconds{chain="1", sender="0xPatient"}', values: '0+60x70'}
      - {series: 'dispatcher_held_age_seconds{chain="1", sender="0xPatient"}', values: '0x70'}
      - {series: 'dispatcher_held_age_seconds{chain="1", sender="0xJammed"}', values: '0+60x70'}
      - {series: 'dispatcher_oldest_pending_age_seconds{chain="1", sender="0xJammed"}', values: '0+60x70'}
      - {series: 'dispatcher_held_age_seconds{chain="1", sender="0xPaused"}', values: '0+60x70'}
      - {series: 'dispatcher_blocked{chain="1", sender="0xPaused", reason="paused"}', values: '1x70'}
      - {series: 'dispatcher_held_age_seconds{chain="1", sender="0xRefilled"}', values: '0+60x70'}
      - {series: 'dispatcher_top_up_wei{chain="1", sender="0xRefilled", funder="0xF"}', values: '5x70'}
      - {series: 'dispatcher_top_up_failing_seconds{chain="1", sender="0xRefilled", funder="0xF"}', values: '0x70'}
      - {series: 'dispatcher_held_age_seconds{chain="1", sender="0xDry"}', values: '0+60x20 0x50'}
      - {series: 'dispatcher_top_up_wei{chain="1", sender="0xDry", funder="0xF"}', values: '5x20 0x50'}
      - {series: 'dispatcher_top_up_failing_seconds{chain="1", sender="0xDry", funder="0xF"}', values: '0+60x20 0x50'}
      - {series: 'dispatcher_top_up_failing_seconds{chain="1", sender="0xDryToo", funder="0xF"}', values: '0+30x20 0x50'}
      - {series: 'dispatcher_group_held_age_seconds{chain="1", group="refilled"}', values: '0+60x70'}
      - {series: 'dispatcher_group_member{chain="1", group="refilled", sender="0xRefilled"}', values: '1x70'}
      - {series: 'dispatcher_group_held_age_seconds{chain="1", group="dry"}', values: '0+60x20 0x50'}
      - {series: 'dispatcher_group_member{chain="1", group="dry", sender="0xDry"}', values: '1x70'}
    alert_rule_test:
      - {alertname: DispatcherWorkHeld, eval_time: 12m}
      - alertname: DispatcherWorkHeld
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: page, chain: "1", sender: "0xDry"}
            exp_annotations:
              summary: "Sender 0xDry on chain 1 has refused work a nonce for 13m 0s"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#held-work"
      - {alertname: DispatcherWorkHeld, eval_time: 61m}
      - alertname: DispatcherWorkHeld
        eval_time: 62m
        exp_alerts:
          - exp_labels: {severity: page, chain: "1", sender: "0xRefilled"}
            exp_annotations:
              summary: "Sender 0xRefilled on chain 1 has refused work a nonce for 1h 2m 0s"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#held-work"
      - {alertname: DispatcherGroupWorkHeld, eval_time: 12m}
      - alertname: DispatcherGroupWorkHeld
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: page, chain: "1", group: dry}
            exp_annotations:
              summary: "Group dry on chain 1 has had work that no member takes for 13m 0s"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#held-work"
      - {alertname: DispatcherGroupWorkHeld, eval_time: 61m}
      - alertname: DispatcherGroupWorkHeld
        eval_time: 62m
        exp_alerts:
          - exp_labels: {severity: page, chain: "1", group: refilled}
            exp_annotations:
              summary: "Group refilled on chain 1 has had work that no member takes for 1h 2m 0s"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#held-work"
      - {alertname: DispatcherTopUpFailing, eval_time: 5m}
      - alertname: DispatcherTopUpFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: ticket, chain: "1", funder: "0xF"}
            exp_annotations:
              summary: "Top-ups from 0xF on chain 1 have failed for 6m 0s"
              runbook_url: "https://github.com/dispatcher/dispatcher/blob/main/docs/runbook.md#top-up-failing"
