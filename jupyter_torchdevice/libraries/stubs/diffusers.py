"""Hugging Face diffusers. Checked against 0.44."""

import torch
import transformers
from tracing import (
    Model,
    Options,
    best_device,
    effect,
    facts,
    harmless,
    keep_in_place,
    loaded_onto,
    meet,
    new_array,
    new_tensor,
    only_holds,
    plain,
    some_tensors,
    surely,
    writes,
)


def _family(module, name):
    if name.endswith("Scheduler"):
        return SchedulerMixin
    if name.endswith("Pipeline") or name.startswith("AutoPipeline"):
        return DiffusionPipeline
    if name.startswith("get_") and "schedule" in name:
        return get_scheduler
    if name.startswith(("Autoencoder", "VQModel")):
        return _Autoencoder
    return ModelMixin if name.endswith("Model") and not name.startswith(("Flax", "Onnx")) else None


@facts(is_a_schedule=True)
def get_scheduler(*_, **__):
    return torch.optim.lr_scheduler.LambdaLR()


@facts(
    takes_a_tensor=True,
    has_device=True,
    dtype_keywords=("torch_dtype", "dtype"),
    checkpointing_calls=("enable_gradient_checkpointing()", "disable_gradient_checkpointing()"),
)
class ModelMixin(Model):
    def __init__(self, *parts, **options):
        super().__init__(*parts, *options.values())
        self.config = Options()

    @classmethod
    def from_pretrained(cls, *_, device_map=None, quantization_config=None, torch_dtype=None, dtype=None, **options):
        model = cls(**options)
        if (torch_dtype or dtype) is not None:
            model.to(dtype=torch_dtype or dtype)
        return loaded_onto(device_map, model, is_quantized=quantization_config is not None)

    from_config = from_single_file = from_pretrained

    def forward(self, sample=None, timestep=None, *conditions, **named):
        meet(sample, timestep)  # a lone timestep may be on the CPU
        return super().forward(sample, *conditions, **named)

    @facts(only_speeds_up_cuda=True)
    def enable_xformers_memory_efficient_attention(self, *_, **__):
        pass

    enable_gradient_checkpointing = disable_gradient_checkpointing = num_parameters = harmless
    save_pretrained = push_to_hub = writes


class _Autoencoder(ModelMixin):
    def encode(self, sample, *_, **__):
        hidden = self.forward(sample)
        return Options(latents=hidden, latent_dist=_Gaussian(hidden))

    def decode(self, latents, *_, **__):
        return self.forward(latents)


class _Gaussian:
    def __init__(self, hidden):
        self.mean = self.std = hidden.clone()

    def sample(self, *_, **__):
        effect("random")
        return self.mean.clone()

    mode = sample


class SchedulerMixin:
    """Its tables stay on the CPU, and it moves what it needs of them to the sample."""

    def __init__(self, *_, **__):
        self.config = Options()
        self.timesteps, self.sigmas = new_tensor(is_vector=True), new_tensor(is_vector=True)
        self.betas = self.alphas = self.alphas_cumprod = new_tensor(is_vector=True)

    @classmethod
    def from_pretrained(cls, *_, **__):
        return cls()

    from_config = from_pretrained

    def set_timesteps(self, num_inference_steps=None, device=None, *_, **__):
        self.timesteps = new_tensor("cpu" if device is None else device, is_vector=True)

    def add_noise(self, original_samples, noise, timesteps):
        return original_samples + noise

    get_velocity = add_noise

    def scale_model_input(self, sample, *_, **__):
        return sample

    def step(self, model_output, timestep, sample, *_, **__):
        effect("random")
        return meet(model_output, sample)

    save_pretrained = writes


class DiffusionPipeline(ModelMixin):
    """It moves as a whole, and sends the images and the noise that it is given to its own device."""

    def __init__(self, *parts, scheduler=None, **options):
        super().__init__(*parts, **options)
        self.scheduler = scheduler or SchedulerMixin()
        for name, part in options.items():
            setattr(self, name, part)
        only_holds(self, [*parts, *options.values()])

    @classmethod
    def from_pretrained(cls, *given, device_map=None, torch_dtype=None, dtype=None, **parts):
        usual = {"unet": ModelMixin(), "vae": _Autoencoder(), "text_encoder": transformers.PreTrainedModel()}
        pipeline = super().from_pretrained(device_map=device_map, torch_dtype=torch_dtype, dtype=dtype, **usual)
        pipeline.tokenizer = transformers.PreTrainedTokenizerBase()
        for name, part in parts.items():
            setattr(pipeline, name, part)
        return pipeline

    from_single_file = from_pretrained

    def __call__(self, *_, output_type="pil", generator=None, **__):
        """A generator on the CPU serves any device, and any other only its own."""
        effect("random")
        is_tied = generator is not None and surely(generator.device.type != "cpu")
        with torch.no_grad():
            hidden = self.forward(new_tensor(generator.device) if is_tied else None)
        if output_type in ("pt", "latent"):
            return some_tensors(hidden.device)
        return new_array() if output_type in ("np", "numpy") else plain()

    def enable_model_cpu_offload(self, *_, **__):
        keep_in_place(self.to(best_device()))

    enable_sequential_cpu_offload = enable_model_cpu_offload
    enable_attention_slicing = enable_vae_slicing = enable_vae_tiling = set_progress_bar_config = harmless
    numpy_to_pil = harmless

    def decode_latents(self, latents):
        self.vae.decode(latents)
        return new_array()

    load_lora_weights = load_textual_inversion = fuse_lora = writes


class EMAModel:
    """It keeps a copy of the weights, where they were when it was made."""

    def __init__(self, parameters, *_, **__):
        weights = parameters.parameters() if isinstance(parameters, torch.nn.Module) else parameters
        self.shadow_params = [weight.detach().clone() for weight in weights]

    def step(self, parameters):
        effect("change", self)
        meet(self.shadow_params, parameters)

    def to(self, device=None, *_, **__):
        self.shadow_params = [weight.to(device) for weight in self.shadow_params]

    copy_to = store = restore = save_pretrained = writes


def randn_tensor(shape, generator=None, device=None, *_, **__):
    effect("random")
    return new_tensor("cpu" if device is None else device)


make_image_grid = load_image = harmless
