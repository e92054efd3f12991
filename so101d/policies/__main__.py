from so101d.policies.loading import load_policy
from so101d.policies.process import serve

serve(load_policy)
