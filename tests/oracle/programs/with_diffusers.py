import torch
from diffusers import AutoencoderKL, DDIMScheduler, DDPMPipeline, DDPMScheduler, UNet2DModel
from diffusers.optimization import get_cosine_schedule_with_warmup
from diffusers.training_utils import EMAModel
from diffusers.utils.torch_utils import randn_tensor

device = torch.accelerator.current_accelerator()
blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"]}
unet = UNet2DModel(4, layers_per_block=1, block_out_channels=[4], norm_num_groups=2, add_attention=False, **blocks)
scheduler = DDPMScheduler(4)
DDPMPipeline(unet=unet, scheduler=scheduler).save_pretrained("tiny")
schedule = get_cosine_schedule_with_warmup(torch.optim.SGD(unet.parameters()), 0, 2)

ema = EMAModel(unet.parameters())
unet.to(device)
ema.to(device)
ema.step(unet.parameters())
ema.copy_to(unet.parameters())

clean, noise = torch.ones(1, 3, 4, 4, device=unet.device), randn_tensor((1, 3, 4, 4), device=device)
steps = torch.tensor([1])
sample = scheduler.add_noise(clean, noise, steps)
predicted = unet(sample, steps.to(device), return_dict=False)[0]
sampler = DDIMScheduler.from_config(scheduler.config)
sampler.set_timesteps(2)
for t in sampler.timesteps:
    sample = sampler.step(unet(sampler.scale_model_input(sample, t), t).sample, t, sample).prev_sample
first, table = sampler.timesteps[0], sampler.alphas_cumprod
scaled = table[first].sqrt() * sample

vae = AutoencoderKL(block_out_channels=[4], norm_num_groups=2, mid_block_add_attention=False).to(device)
latents = vae.encode(clean).latent_dist.sample()
decoded = vae.decode(latents).sample

pipe = DDPMPipeline.from_pretrained("tiny", torch_dtype=torch.float32)
pictures = pipe(num_inference_steps=1).images
pipe = pipe.to(device)
arrays, inside = pipe(num_inference_steps=1, output_type="np").images, pipe.unet.device
denoised = pipe.unet(clean, first).sample
loaded = UNet2DModel.from_pretrained("tiny", subfolder="unet")
