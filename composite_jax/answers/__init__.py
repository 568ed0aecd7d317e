"""What stands between a network's logits and an answer: re-posing and calibration. See docs/any-pose.md."""
