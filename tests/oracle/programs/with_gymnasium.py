import gymnasium as gym
import torch
from gymnasium.wrappers import NormalizeObservation, RecordEpisodeStatistics

env = RecordEpisodeStatistics(gym.make("CartPole-v1"))
observation, info = env.reset(seed=0)
observation, reward, ended, cut, info = env.step(env.action_space.sample())
state, picture = torch.tensor(observation), env.unwrapped.render()
square, _ = gym.make("FrozenLake-v1").reset()
normalised, _ = NormalizeObservation(gym.make("Pendulum-v1")).reset()

for envs in (gym.make_vec("CartPole-v1", 2, "sync"), gym.vector.SyncVectorEnv([lambda: gym.make("CartPole-v1")] * 2)):
    envs.reset()
    observations, rewards, ended, cut, info = envs.step(torch.zeros(2).long().numpy())
    envs.close()
