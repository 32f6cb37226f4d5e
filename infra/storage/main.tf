# A private bucket, and a role that reads all of it but writes only where jobs put their results.

terraform {
  required_version = ">= 1.8"
  required_providers {
    aws = { source = "hashicorp/aws", version = "~> 6.0" }
  }
}

resource "aws_s3_bucket" "data" {
  bucket = var.bucket
}

resource "aws_s3_bucket_public_access_block" "data" {
  bucket                  = aws_s3_bucket.data.id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

# A job killed during an upload leaves parts that are billed but never listed.
resource "aws_s3_bucket_lifecycle_configuration" "data" {
  bucket = aws_s3_bucket.data.id
  rule {
    id     = "abandoned-uploads"
    status = "Enabled"
    filter {}
    abort_incomplete_multipart_upload {
      days_after_initiation = 2
    }
  }
}

resource "aws_iam_role" "jobs" {
  name               = var.name
  assume_role_policy = coalesce(local.pod_trust_policy, local.vm_trust_policy)
}

resource "aws_iam_role_policy" "access" {
  name   = "bucket"
  role   = aws_iam_role.jobs.id
  policy = jsonencode(local.access)
}

resource "aws_iam_instance_profile" "jobs" {
  count = var.eks == null ? 1 : 0
  name  = var.name
  role  = aws_iam_role.jobs.name
}
