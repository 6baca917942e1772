"""The task: its episodes, its reward, and its faces for stable-baselines3 and Gymnasium."""
