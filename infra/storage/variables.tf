variable "bucket" {
  description = "The new bucket's name."
  type        = string
}

variable "name" {
  description = "The name of the role and of its instance profile."
  type        = string
  default     = "wildtext"
}

variable "writable" {
  description = "The top-level prefixes that jobs may write. The rest, such as the photos, is read-only."
  type        = list(string)
  default     = ["exports", "labels", "runs", "shards"]
  validation {
    condition     = length(var.writable) > 0 && alltrue([for prefix in var.writable : can(regex("^[\\w.-]+$", prefix))])
    error_message = "Expected plain prefix names, without slashes or wildcards."
  }
}

variable "eks" {
  description = "Give the role to the service account wildtext of an EKS cluster, and not to VMs."
  type        = object({ oidc_provider_arn = string, namespace = optional(string, "default") })
  default     = null
}

variable "cluster_name" {
  description = "The cluster_name in cluster/aws-vms.yaml. The head may end only its instances."
  type        = string
  default     = "wildtext"
}
