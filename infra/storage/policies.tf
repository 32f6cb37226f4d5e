# The roles' permission and trust policies.

locals {
  bucket_arn = "arn:aws:s3:::${var.bucket}"

  access = {
    Version = "2012-10-17"
    Statement = [
      { Effect = "Allow", Action = ["s3:ListBucket"], Resource = [local.bucket_arn] },
      { Effect = "Allow", Action = ["s3:GetObject"], Resource = ["${local.bucket_arn}/*"] },
      {
        Effect   = "Allow"
        Action   = ["s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
        Resource = [for prefix in var.writable : "${local.bucket_arn}/${prefix}/*"]
      },
    ]
  }

  head_name = "${var.name}-head"

  autoscaling = {
    Version = "2012-10-17"
    Statement = [
      {
        Effect   = "Allow"
        Action   = ["ec2:RunInstances", "ec2:DescribeInstances", "ec2:DescribeInstanceTypes", "ec2:DescribeSubnets", "ec2:DescribeSecurityGroups"]
        Resource = ["*"]
      },
      {
        Effect    = "Allow"
        Action    = ["ec2:CreateTags"]
        Resource  = ["*"]
        Condition = { StringEquals = { "ec2:CreateAction" = "RunInstances" } }
      },
      {
        Effect    = "Allow"
        Action    = ["ec2:CreateTags", "ec2:TerminateInstances"]
        Resource  = ["arn:aws:ec2:*:*:instance/*"]
        Condition = { StringEquals = { "aws:ResourceTag/ray-cluster-name" = var.cluster_name } }
      },
      { Effect = "Allow", Action = ["iam:PassRole"], Resource = ["arn:aws:iam::*:role/${var.name}"] },
      # EC2 resolves a `resolve:ssm:` ImageId with the caller's permissions.
      { Effect = "Allow", Action = ["ssm:GetParameters"], Resource = ["arn:aws:ssm:*::parameter/aws/service/*"] },
      # An account's first spot instance creates this role.
      {
        Effect    = "Allow"
        Action    = ["iam:CreateServiceLinkedRole"]
        Resource  = ["*"]
        Condition = { StringEquals = { "iam:AWSServiceName" = "spot.amazonaws.com" } }
      },
    ]
  }

  vm_trust_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })

  pod_trust_policy = var.eks == null ? null : jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRoleWithWebIdentity"
      Principal = { Federated = var.eks.oidc_provider_arn }
      Condition = {
        StringEquals = {
          "${local.issuer}:aud" = "sts.amazonaws.com"
          "${local.issuer}:sub" = "system:serviceaccount:${var.eks.namespace}:wildtext"
        }
      }
    }]
  })
  issuer = var.eks == null ? null : split(":oidc-provider/", var.eks.oidc_provider_arn)[1]
}
