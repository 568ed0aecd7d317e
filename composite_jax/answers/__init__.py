"""Answers that hold in any pose, from backbones that were trained in one. See docs/any-pose.md."""
