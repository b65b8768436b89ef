route:
  receiver: operators
  group_by: [alertname]

receivers:
  # This tells nobody until it has a destination. Keep its secret in a file beside this one.
  - name: operators
    #slack_configs:
    #  - api_url_file: /etc/alertmanager/slack.secret
    #    send_resolved: true

# A stall explains its role's warnings.
inhibit_rules:
  - source_matchers: [alertname="FirstfaultStalled"]
    target_matchers: ['alertname=~"FirstfaultRetrying|FirstfaultFallingBehind"']
    equal: [role, topic]
