# For `promtool test rules`. Each alert fires for the element with its fault, and not for the healthy one beside it.
rule_files: [../pipelines/alerts.yml]
evaluation_interval: 5s
tests:
  - interval: 5s
    input_series:
      - { series: 'htj2k_last_output_age_seconds{element="good"}', values: 0.02x30 }
      - { series: 'htj2k_last_output_age_seconds{element="bad"}', values: 0+5x30 }
      - { series: 'htj2k_fallback{element="good"}', values: 0x30 }
      - { series: 'htj2k_fallback{element="bad"}', values: 1x30 }
      - { series: 'htj2k_frames_total{element="good"}', values: 0+250x30 }
      - { series: 'htj2k_frames_total{element="bad"}', values: 0+250x30 }
      - { series: 'htj2k_late_frames_total{element="good"}', values: 0+1x30 }
      - { series: 'htj2k_late_frames_total{element="bad"}', values: 0+10x30 }
      - { series: 'htj2k_state{element="good",state="black"}', values: 0x29 1 }
      - { series: 'htj2k_state{element="bad",state="black"}', values: 1x30 }
      - { series: 'htj2k_state{element="good",state="frozen"}', values: 0x30 }
      - { series: 'htj2k_state{element="bad",state="frozen"}', values: 1x30 }
      - { series: 'htj2k_state{element="encoder",state="no-input"}', values: 1x30 }
      - { series: 'htj2k_state{element="good",state="no-input"}', values: 0x30 }
      - { series: 'htj2k_state{element="bad",state="no-input"}', values: 1x30 }
      - { series: 'htj2k_mean_psnr_decibels{element="good"}', values: 45x30 }
      - { series: 'htj2k_mean_psnr_decibels{element="bad"}', values: 24x30 }
      - { series: 'htj2k_damaged_frames_total{element="good"}', values: 3x30 }
      - { series: 'htj2k_damaged_frames_total{element="bad"}', values: 0+1x30 }
      - { series: 'htj2k_rtp_packets_total{element="good",outcome="received"}', values: 0+9000x30 }
      - { series: 'htj2k_rtp_packets_total{element="bad",outcome="received"}', values: 9000x30 }
      - { series: 'htj2k_rtp_frames_total{element="good",outcome="whole"}', values: 0+250x30 }
      - { series: 'htj2k_rtp_frames_total{element="good",outcome="concealed"}', values: 2x30 }
      - { series: 'htj2k_rtp_frames_total{element="bad",outcome="concealed"}', values: 0+1x30 }
    alert_rule_test:
      - alertname: EncoderStalled
        eval_time: 150s
        exp_alerts:
          - exp_labels: { element: bad }
            exp_annotations: { summary: "bad sends nothing. If its input is as old, look upstream." }
      - alertname: EncoderOnCpu
        eval_time: 150s
        exp_alerts:
          - exp_labels: { element: bad }
            exp_annotations: { summary: "bad has fallen back to the CPU." }
      - alertname: EncoderLate
        eval_time: 150s
        exp_alerts:
          - exp_labels: { element: bad }
            exp_annotations: { summary: "Over 1% of the frames of bad are late." }
      - alertname: PictureBlack
        eval_time: 150s
        exp_alerts:
          - exp_labels: { element: bad, state: black }
            exp_annotations: { summary: "The picture of bad is black." }
      - alertname: PictureFrozen
        eval_time: 150s
        exp_alerts:
          - exp_labels: { element: bad, state: frozen }
            exp_annotations: { summary: "The picture of bad is frozen." }
      - alertname: PicturePoor
        eval_time: 150s
        exp_alerts:
          - exp_labels: { element: bad }
            exp_annotations: { summary: "The picture of bad is below 32 dB. If its frames are capped, raise bitrate." }
      - alertname: FramesDamaged
        eval_time: 150s
        exp_alerts:
          - exp_labels: { element: bad }
            exp_annotations: { summary: "bad decodes damaged frames." }
      - alertname: LinkLoss
        eval_time: 150s
        exp_alerts:
          - exp_labels: { element: bad }
            exp_annotations: { summary: "bad has concealed or lost frames." }
      - alertname: LinkSilent
        eval_time: 150s
        exp_alerts:
          - exp_labels: { element: bad, state: no-input }
            exp_annotations: { summary: "bad receives no packets." }
