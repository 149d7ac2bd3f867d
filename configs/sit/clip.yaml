# Table 8: a frozen encoder's embedding of the RGB image in place of named styles. The paper does
# not say which CLIP it used. Any timm model will do.
extends: paper
style_encoder: vit_base_patch32_clip_quickgelu_224.openai
