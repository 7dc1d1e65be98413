"""The default model of a photograph: a plug-and-play denoiser, which is not maximum entropy."""
