# Prometheus alert rules for the metrics of `htj2k run --prometheus`, and of the other commands.
groups:
  - name: htj2k
    rules:
      - alert: EncoderStalled
        expr: htj2k_last_output_age_seconds > 2
        annotations:
          summary: "{{ $labels.element }} sends nothing. If its input is as old, look upstream."
      - alert: EncoderOnCpu
        expr: htj2k_fallback == 1
        for: 10s
        annotations:
          summary: "{{ $labels.element }} has fallen back to the CPU."
      - alert: EncoderLate
        expr: rate(htj2k_late_frames_total[1m]) > 0.01 * rate(htj2k_frames_total[1m])
        for: 1m
        annotations:
          summary: "Over 1% of the frames of {{ $labels.element }} are late."
      - alert: PictureBlack
        expr: htj2k_state{state="black"} == 1
        for: 10s
        annotations:
          summary: "The picture of {{ $labels.element }} is black."
      - alert: PictureFrozen
        expr: htj2k_state{state="frozen"} == 1
        for: 10s
        annotations:
          summary: "The picture of {{ $labels.element }} is frozen."
      - alert: PicturePoor
        expr: htj2k_mean_psnr_decibels < 32
        for: 30s
        annotations:
          summary: "The picture of {{ $labels.element }} is below 32 dB. If its frames are capped, raise bitrate."
      - alert: FramesDamaged
        expr: increase(htj2k_damaged_frames_total[1m]) > 0
        annotations:
          summary: "{{ $labels.element }} decodes damaged frames."
      - alert: LinkLoss
        expr: sum without (outcome) (increase(htj2k_rtp_frames_total{outcome!="whole"}[1m])) > 0
        annotations:
          summary: "{{ $labels.element }} has concealed or lost frames."
      - alert: LinkSilent
        expr: htj2k_state{state="no-input"} == 1 and on (instance, element) htj2k_rtp_packets_total{outcome="received"}
        for: 5s
        annotations:
          summary: "{{ $labels.element }} receives no packets."
