# Prometheus rules that say when the calls have drifted from what the model knows. List this file under rule_files.
groups:
  - name: ulimi
    rules:
      - record: ulimi:doubtful_share:6h
        expr: >
          sum(increase(ulimi_confidence_bucket{le="0.9"}[6h])) / sum(increase(ulimi_confidence_count[6h]))
          and sum(increase(ulimi_confidence_count[6h])) >= 200
      - record: ulimi:language_share:6h
        expr: >
          sum by (language) (increase(ulimi_languages_total[6h])) / scalar(sum(increase(ulimi_languages_total[6h])))
          and on () sum(increase(ulimi_languages_total[6h])) >= 200

      # Each compares with the same hours a week before. Among 200 calls, chance alone moves such a difference by
      # up to 0.05 (one standard error).
      - alert: UlimiLessConfident
        expr: ulimi:doubtful_share:6h - ulimi:doubtful_share:6h offset 1w > 0.15
        for: 1h
        annotations:
          summary: More calls are doubtful than a week ago. Label some collected calls, and adapt the model.
      - alert: UlimiLanguagesShifted
        expr: >
          abs(ulimi:language_share:6h - ulimi:language_share:6h offset 1w) > 0.15
          or (ulimi:language_share:6h > 0.15 unless ulimi:language_share:6h offset 1w)
          and on () ulimi:language_share:6h offset 1w
        for: 1h
        annotations:
          summary: The share of {{ $labels.language }} has changed. Check for new callers, or a changed line or codec.
