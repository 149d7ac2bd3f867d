# The paper's optional second stage: 75 epochs of 10,000 images. Give the first stage's model as
# init_from=. Only the decoder's last layers change, so its latents stay valid.
extends: paper
loss: {gan: 0.5}
steps: 46875
