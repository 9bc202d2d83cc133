import gymnasium as gym
import torch
from stable_baselines3 import A2C
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor


class Features(BaseFeaturesExtractor):
    def __init__(self, space, width):
        super().__init__(space, width)
        self.layer = torch.nn.Linear(4, self.features_dim)

    def forward(self, observations):
        return self.layer(observations)


env = gym.make("CartPole-v1")
options = {"features_extractor_class": Features, "features_extractor_kwargs": {"width": 2}}
agent = A2C("MlpPolicy", env, policy_kwargs=options, device=torch.accelerator.current_accelerator()).learn(2)
observation, _ = env.reset()
action, _ = agent.predict(observation)
as_tensor, _ = agent.policy.obs_to_tensor(observation)
value = agent.policy.predict_values(as_tensor)
A2C("MlpPolicy", env).save("agent")
by_default = A2C.load("agent").policy
